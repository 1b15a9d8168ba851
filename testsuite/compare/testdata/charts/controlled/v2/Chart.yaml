{apiVersion: v2, name: controlled, version: 2.0.0}
