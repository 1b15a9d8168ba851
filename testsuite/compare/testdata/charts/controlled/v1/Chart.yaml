{apiVersion: v2, name: controlled, version: 1.0.0}
