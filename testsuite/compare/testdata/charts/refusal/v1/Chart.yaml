{apiVersion: v2, name: refusal, version: 1.0.0}
