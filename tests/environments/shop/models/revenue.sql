select customer, sum(cents) as cents, '{{ var("day", "") }}' as day from {{ ref('orders') }} group by customer
