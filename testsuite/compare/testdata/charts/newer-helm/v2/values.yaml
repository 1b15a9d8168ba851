size: small
---
version: "2"
