apiVersion: v1
items:
- apiVersion: fleet.cattle.io/v1alpha1
  kind: GitRepo
  metadata:
    creationTimestamp: "2026-03-02T12:00:00Z"
    finalizers:
    - fleet.cattle.io/gitrepo-finalizer
    generation: 4
    labels:
      team: shop
    managedFields:
    - fieldsType: FieldsV1
      fieldsV1:
        f:spec:
          .: {}
      manager: kubectl
    name: shop
    namespace: fleet-default
    resourceVersion: "8812"
    uid: 0c6f1c0e-58a1-4a35-9d0b-0f4f6f1f7a11
  spec:
    branch: main
    clientSecretName: git
    correctDrift:
      enabled: true
    imageScanCommit: {}
    paths:
    - apps/*
    pollingInterval: 1m0s
    repo: https://git.example.com/acme/shop
    targets:
    - clusterGroup: prod
  status:
    readyClusters: 3
- apiVersion: fleet.cattle.io/v1alpha1
  kind: Cluster
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"kind":"Cluster"}
      owner: Zoë
    labels:
      version: "1.10"
    name: eu-1
    namespace: fleet-default
  spec:
    templateValues:
      motd: |2
          indented
        line
- apiVersion: provisioning.cattle.io/v1
  kind: Cluster
  metadata:
    name: eu-1
    namespace: fleet-default
- apiVersion: v1
  data:
    github: aG9vaw==
    password: aHVudGVyMg==
    username: Z2l0
  kind: Secret
  metadata:
    name: git
    namespace: fleet-default
  type: kubernetes.io/basic-auth
kind: List
metadata:
  resourceVersion: ""
