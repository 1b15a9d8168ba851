{apiVersion: v2, name: shop, version: 2.0.0}
