graph_name: total_sales
description: Totals the day's sales of the listed shops, and names those that could not be read.
input_schema:
  shops: {type: array, items: {type: string}, required: true}
output:
  by_shop: sum.by_shop
  total: sum.total
  missing: "read.failures[*].item"
nodes:
  - id: read
    intent: read_sales
    for_each: input.shops
    data_mapping: {shop: item}
    tolerate: 25%

  - id: sum
    intent: add_up
    depends_on: [read]
    data_mapping: {takings: read.results}
