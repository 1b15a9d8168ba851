apiVersion: ENC[AES256_GCM,data:Evk=,iv:8oq+ceAAI8Yg6eGcRzOVPUATJUT5oWDDG4jPCWzsKqg=,tag:NLG2qBXbfLd/rrQ/aYBTWw==,type:str]
kind: ENC[AES256_GCM,data:7lF1dobQ,iv:C7DYp0lXXj0j5xaV3k0QtTCBPXKgksaHvdNqVnEU2Ns=,tag:M0a+F8xmf+xp6dLn1N57qA==,type:str]
metadata:
    name: ENC[AES256_GCM,data:of4K,iv:bhSmrjrk8wfz+ucc3liXYoydyduU9wEHQZC+Hc4Jw/w=,tag:w1ZXfsdyUDpmOT2gbDi2Lw==,type:str]
stringData:
    password: ENC[AES256_GCM,data:0NlIgTliEw==,iv:oQ+Sw/MPEoQQ47IG4I//TESdQN0/SMK6Xx+4Hf7DDWs=,tag:ey8nUVbhikVyu5KZmHveFA==,type:str]
sops:
    key_groups:
        - age:
            - enc: |
                -----BEGIN AGE ENCRYPTED FILE-----
                YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBNdVVVenZBUUpTazNKaUVl
                cUQ4c0ZwK2M2NERnYTRNZ3VabVk1ekUydUhBCktKOUtma3RFMXowaXZzNzZLYjlD
                Z3d3TXVkTWlOaUpIU3FhSTZ3ZWh6TUUKLS0tIGJXR1RTUlZBTEFxT1F2YVk5M0Ns
                WXVWc3g1cTdkN3ArNittTFM5Rnl4M2MKKbyuxUWwnYCggqNvlb0PtZx3UMzezigG
                cAhhocZKnmVweg8ZHdwzac8sh4Zcewsjp90m0uZtu9VdDQ8W8a6Wyzs=
                -----END AGE ENCRYPTED FILE-----
              recipient: age1q3g2zksppf933tcsx6cqt0yq4c9wy0y6sat9j6h6kaadq4pygdysrz00fl
          hc_vault: []
        - age:
            - enc: |
                -----BEGIN AGE ENCRYPTED FILE-----
                YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSArMmZxTVhkNEN2VGVXSkVQ
                bWpiQi9FMDJ0dXQyVHBIdlFSSkh3RG5NQVFZCmdORGcyaS9FcVBnRjVnYXd5bWJo
                VkVBM2ZPcnR1dDNLc2NGYlRSbkhQTzgKLS0tIGtyc1dNeno2dU9VVkRMRFVuZlZz
                Y1diSVJGSGttNkxVejdHUXE2TUwxTGcK+m8TXV1wYA2vbuwQ41d9A5aKiwUqDRr4
                e4J3M203tyC3obd1VD//3hZyAyD1AvijzY0TafHSsq7fVVJIqmAdHFg=
                -----END AGE ENCRYPTED FILE-----
              recipient: age1nad99s00szxs078gsew2cg70l0au660xes6gz477s78vzusvwqyscjen8a
          hc_vault: []
    lastmodified: "2026-12-25T07:33:48Z"
    mac: ENC[AES256_GCM,data:IYiMzRgoV2temd++2UxnBlupsgurIMmmXdfIw4k2OoEM9KVatiQNlTSJwIb8vzXYQA5bbHS4xOGG2vnz2vI4ysjMBrX10n/yqYLuJ7gs7VkLWw3JCZPjyJE0QVTemrpMgMBoVqprlQ56Gj1uKdPlZecaZ6KOLnG93LLHt2eE738=,iv:0ahCzgZMg/Nf84x9AuuwyTGxHN3YwoVQeCUqD5QTLH0=,tag:j29xYjjDqFBNYGbmtRNEJg==,type:str]
    shamir_threshold: 2
    unencrypted_suffix: _unencrypted
    version: 3.13.1
---
apiVersion: ENC[AES256_GCM,data:1oY=,iv:XO4Oz/BlKlB0FWxenBX4M8iKgs6YHZOUdSE0EPpsIBI=,tag:YX2kCPjUb4s5Y823MkQ8FA==,type:str]
kind: ENC[AES256_GCM,data:q6qsMuUJ,iv:Sn0cTFsQICGzZnLA5WmbU8Qm+zUuew/39tvrG69UlSg=,tag:kvLHhowZO+Kt/s9xPfYm+Q==,type:str]
metadata:
    name: ENC[AES256_GCM,data:9OCx,iv:He8RX431p1xKO6bzzpBfcpK79IoHEu2nh/UZhLG9G2Q=,tag:a3cYJOtUmwHLrt3q6sTU4w==,type:str]
data:
    token: ENC[AES256_GCM,data:/RmFLYMusJ4=,iv:2yS5Nz6r4peUXJdvVehVa/jj6jX6Q/PqwOpTkdpWUsY=,tag:de/AKjxID+Bm0UHhHCB1+A==,type:str]
sops:
    key_groups:
        - age:
            - enc: |
                -----BEGIN AGE ENCRYPTED FILE-----
                YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBNdVVVenZBUUpTazNKaUVl
                cUQ4c0ZwK2M2NERnYTRNZ3VabVk1ekUydUhBCktKOUtma3RFMXowaXZzNzZLYjlD
                Z3d3TXVkTWlOaUpIU3FhSTZ3ZWh6TUUKLS0tIGJXR1RTUlZBTEFxT1F2YVk5M0Ns
                WXVWc3g1cTdkN3ArNittTFM5Rnl4M2MKKbyuxUWwnYCggqNvlb0PtZx3UMzezigG
                cAhhocZKnmVweg8ZHdwzac8sh4Zcewsjp90m0uZtu9VdDQ8W8a6Wyzs=
                -----END AGE ENCRYPTED FILE-----
              recipient: age1q3g2zksppf933tcsx6cqt0yq4c9wy0y6sat9j6h6kaadq4pygdysrz00fl
          hc_vault: []
        - age:
            - enc: |
                -----BEGIN AGE ENCRYPTED FILE-----
                YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSArMmZxTVhkNEN2VGVXSkVQ
                bWpiQi9FMDJ0dXQyVHBIdlFSSkh3RG5NQVFZCmdORGcyaS9FcVBnRjVnYXd5bWJo
                VkVBM2ZPcnR1dDNLc2NGYlRSbkhQTzgKLS0tIGtyc1dNeno2dU9VVkRMRFVuZlZz
                Y1diSVJGSGttNkxVejdHUXE2TUwxTGcK+m8TXV1wYA2vbuwQ41d9A5aKiwUqDRr4
                e4J3M203tyC3obd1VD//3hZyAyD1AvijzY0TafHSsq7fVVJIqmAdHFg=
                -----END AGE ENCRYPTED FILE-----
              recipient: age1nad99s00szxs078gsew2cg70l0au660xes6gz477s78vzusvwqyscjen8a
          hc_vault: []
    lastmodified: "2026-12-25T07:33:48Z"
    mac: ENC[AES256_GCM,data:IYiMzRgoV2temd++2UxnBlupsgurIMmmXdfIw4k2OoEM9KVatiQNlTSJwIb8vzXYQA5bbHS4xOGG2vnz2vI4ysjMBrX10n/yqYLuJ7gs7VkLWw3JCZPjyJE0QVTemrpMgMBoVqprlQ56Gj1uKdPlZecaZ6KOLnG93LLHt2eE738=,iv:0ahCzgZMg/Nf84x9AuuwyTGxHN3YwoVQeCUqD5QTLH0=,tag:j29xYjjDqFBNYGbmtRNEJg==,type:str]
    shamir_threshold: 2
    unencrypted_suffix: _unencrypted
    version: 3.13.1
