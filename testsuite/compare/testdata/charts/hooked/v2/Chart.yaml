{apiVersion: v2, name: hooked, version: 2.0.0}
