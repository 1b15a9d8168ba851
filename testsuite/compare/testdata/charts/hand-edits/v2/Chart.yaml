{apiVersion: v2, name: hand-edits, version: 2.0.0}
