{apiVersion: v2, name: new-storage, version: 2.0.0}
