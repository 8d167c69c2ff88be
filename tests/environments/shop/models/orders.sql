select id, customer, cents from {{ ref('raw_orders') }}
{% if var('repeat_rows', false) %}
union all
select id, customer, cents from {{ ref('raw_orders') }}
{% endif %}
