{apiVersion: v2, name: bad-addition, version: 1.0.0}
