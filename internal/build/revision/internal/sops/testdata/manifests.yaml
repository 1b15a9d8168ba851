apiVersion: v1
kind: Secret
metadata:
    name: one
stringData:
    password: ENC[AES256_GCM,data:kUmoO0LaBQ==,iv:pF2n3KfBteSfVeycOacM3RAf396yW3N92H84baEo9Yg=,tag:pQwiRTIhVI0G6pZcmDCV0w==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSAyNVBocUh6bjQ0ZmcwQzIr
            SjJwMUVYVWg3dVAwUWU4bWpkYU0vVnhQT3dzCk81MmNwWXI2eE5WSUlQSCtpWVkv
            ZUtCb2Z6U3VMTi9reTc1bWNSRGNuWU0KLS0tIDNLSWVMclJXdnIwNVpVNlVvK09Q
            cnBRektqV2laK0lKWmRoQlc3TmIzSDgKCJtuE1/V6hZ1tsJgJDuPoGPlSbfItUdm
            VZcMovmHPs4e9ta85e8lBhHiC8bqFNFxL/kgsA/zSVOLn8/drsraRA==
            -----END AGE ENCRYPTED FILE-----
          recipient: age1nad99s00szxs078gsew2cg70l0au660xes6gz477s78vzusvwqyscjen8a
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBUalh5d2VpdXZ0aHgxamlK
            cWJJYTFuYTVUK0ZNK3MzWUMwZjBGVmIrRDA0CkwyVW5aYlVmMkxRcEo4ZVdPNTZZ
            d2s5VVo3L2NscW9MdjhMbEJFZ21TV2MKLS0tIGhzcnpKUU5Qd0l1Nk5kRWJYZ3I5
            aXNFaUs1SE1yVVQ2ekZOa2MxTmN1WVEKgS03YeCC35WiD+6mapOgOq9d4KHz5t7g
            U2CbxVyfLV8uQC06fS8o9j257Rw8P/A5gUh7GNAHiZhjR2pBbSQO+A==
            -----END AGE ENCRYPTED FILE-----
          recipient: age1q3g2zksppf933tcsx6cqt0yq4c9wy0y6sat9j6h6kaadq4pygdysrz00fl
    encrypted_regex: ^(data|stringData)$
    lastmodified: "2026-12-25T07:33:48Z"
    mac: ENC[AES256_GCM,data:kuRF26ntLWdyQ0gNlOq+FygN1WcySt4Swb9eLLhaBFwUcWB8G8TrN3RMcIUHCMNhj6oIXlVDwL3WcrDFJHmaKV9ujQJF6iadZR7yifim+DI4xz4/DuxzwFjGEagkMPy97zsez8XZKj1KpbqxDIKF2nUXGhAeBW6k0HHo3/c1g0k=,iv:Q31Y4zCswpORoElhxgnLgvjs2x3h/mtIUI+CGZm+xNY=,tag:kqgdiXa1TEtyLCbH6ggXvA==,type:str]
    version: 3.13.1
---
apiVersion: v1
kind: Secret
metadata:
    name: two
data:
    token: ENC[AES256_GCM,data:mc30VlMy6KY=,iv:02bBk5O+SWvpFLHd41c6UcyJbWH4AhP/3lKIbU1HEaY=,tag:hynJTTF0MRDdvo6HOZ4W0w==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSAyNVBocUh6bjQ0ZmcwQzIr
            SjJwMUVYVWg3dVAwUWU4bWpkYU0vVnhQT3dzCk81MmNwWXI2eE5WSUlQSCtpWVkv
            ZUtCb2Z6U3VMTi9reTc1bWNSRGNuWU0KLS0tIDNLSWVMclJXdnIwNVpVNlVvK09Q
            cnBRektqV2laK0lKWmRoQlc3TmIzSDgKCJtuE1/V6hZ1tsJgJDuPoGPlSbfItUdm
            VZcMovmHPs4e9ta85e8lBhHiC8bqFNFxL/kgsA/zSVOLn8/drsraRA==
            -----END AGE ENCRYPTED FILE-----
          recipient: age1nad99s00szxs078gsew2cg70l0au660xes6gz477s78vzusvwqyscjen8a
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBUalh5d2VpdXZ0aHgxamlK
            cWJJYTFuYTVUK0ZNK3MzWUMwZjBGVmIrRDA0CkwyVW5aYlVmMkxRcEo4ZVdPNTZZ
            d2s5VVo3L2NscW9MdjhMbEJFZ21TV2MKLS0tIGhzcnpKUU5Qd0l1Nk5kRWJYZ3I5
            aXNFaUs1SE1yVVQ2ekZOa2MxTmN1WVEKgS03YeCC35WiD+6mapOgOq9d4KHz5t7g
            U2CbxVyfLV8uQC06fS8o9j257Rw8P/A5gUh7GNAHiZhjR2pBbSQO+A==
            -----END AGE ENCRYPTED FILE-----
          recipient: age1q3g2zksppf933tcsx6cqt0yq4c9wy0y6sat9j6h6kaadq4pygdysrz00fl
    encrypted_regex: ^(data|stringData)$
    lastmodified: "2026-12-25T07:33:48Z"
    mac: ENC[AES256_GCM,data:kuRF26ntLWdyQ0gNlOq+FygN1WcySt4Swb9eLLhaBFwUcWB8G8TrN3RMcIUHCMNhj6oIXlVDwL3WcrDFJHmaKV9ujQJF6iadZR7yifim+DI4xz4/DuxzwFjGEagkMPy97zsez8XZKj1KpbqxDIKF2nUXGhAeBW6k0HHo3/c1g0k=,iv:Q31Y4zCswpORoElhxgnLgvjs2x3h/mtIUI+CGZm+xNY=,tag:kqgdiXa1TEtyLCbH6ggXvA==,type:str]
    version: 3.13.1
