apiVersion: v2
name: BUNDLE
version: 1.0.SERIAL
