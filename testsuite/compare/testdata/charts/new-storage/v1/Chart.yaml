{apiVersion: v2, name: new-storage, version: 1.0.0}
