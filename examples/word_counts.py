"""One task for each item of a list that is known only in the run, and one that gathers their results."""

from airflow.sdk import dag, task


@dag
def word_counts():
    @task
    def split(params):
        return params.get("text", "points lead trains. trains follow points. signals guard points").split(".")

    @task
    def count(sentence):
        return len(sentence.split())

    @task
    def total(counts):
        print(f"{sum(counts)} words in {len(counts)} sentences")
        return sum(counts)

    total(count.expand(sentence=split()))


counting = word_counts()

if __name__ == "__main__":
    counting.test()
