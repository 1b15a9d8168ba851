{apiVersion: v2, name: hand-edits, version: 1.0.0}
