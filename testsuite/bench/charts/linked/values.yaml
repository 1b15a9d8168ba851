message: the chart default
supplier: none
