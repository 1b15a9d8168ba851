{apiVersion: v2, name: definitions, version: 2.0.0}
