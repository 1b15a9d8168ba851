{apiVersion: v2, name: bad-addition, version: 2.0.0}
