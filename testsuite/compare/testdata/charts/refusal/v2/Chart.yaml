{apiVersion: v2, name: refusal, version: 2.0.0}
