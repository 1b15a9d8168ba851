{apiVersion: v2, name: unknown-field, version: 2.0.0}
