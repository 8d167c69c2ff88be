SELECT count(*) = {{ ti.xcom_pull('fetch') }} FROM orders WHERE day = '{{ ds }}'
