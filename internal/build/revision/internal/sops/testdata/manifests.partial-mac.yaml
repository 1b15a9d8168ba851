apiVersion: v1
kind: Secret
metadata:
    name: one
stringData:
    password: ENC[AES256_GCM,data:WQLlgpFCrg==,iv:bfVjkOFvbkwyasmoV3n1Gz/8f3qj8gAHntrpznTZDRM=,tag:jmSJW7g/W7upqXvmmHqsjw==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSB4MFh2OWZQUGRwcUtCWXdV
            ekFZa05tYyt0MjkrN1FyNVE0cFpOdEVoOFY4Ck1YVmVRcUJINU0ydnVVamF2b01U
            eHRabTZGRU83Vlh4UXZYTDBwNXlJcTgKLS0tIFdoQ2JOcFRYV3pNd2gwV0pDVGVC
            VU9aMXNqZDBjMlVaRlNGTTg2OHRCL3cKTfsRoJ5KTryNHHUOxg1+cwdLplN+qx/5
            ZXz3hEcJ7h8T7drDo6VVnhy9MxyDRTE3AZZPn+wowk4rDhgwfQQJzA==
            -----END AGE ENCRYPTED FILE-----
          recipient: age1q3g2zksppf933tcsx6cqt0yq4c9wy0y6sat9j6h6kaadq4pygdysrz00fl
    encrypted_regex: ^(data|stringData)$
    lastmodified: "2026-12-25T07:33:48Z"
    mac: ENC[AES256_GCM,data:Bu5/OPNHXgUN75I2tjGWF3hJcYvRpnblhw8RWdJrFKD9GxgokjoXsqIFaNkEjtvNuvNptT0lj/nqBwidNN5e1uJ7qpxPMYQeym44+itu+8fxj7eNzWKWv5UYLjHaPwFexVJbKOmEwnCPZN/t+I8QxHyW4NTdqIWDIRTDZzqWyHE=,iv:bRtsdTF1FLrIXOGIfEA1RCsDLMEmaNFIvDfc4S7pxkY=,tag:toO9gac749pbB6yEXjRvFw==,type:str]
    mac_only_encrypted: true
    version: 3.13.1
---
apiVersion: v1
kind: Secret
metadata:
    name: two
data:
    token: ENC[AES256_GCM,data:WvMalr8dAN0=,iv:4Yt0nzAmq+Zv7fJoaRXkvxSiEZNqYzX4k+nl1nviPA0=,tag:fi1mLIrmpU9v1sGZI4lJjg==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSB4MFh2OWZQUGRwcUtCWXdV
            ekFZa05tYyt0MjkrN1FyNVE0cFpOdEVoOFY4Ck1YVmVRcUJINU0ydnVVamF2b01U
            eHRabTZGRU83Vlh4UXZYTDBwNXlJcTgKLS0tIFdoQ2JOcFRYV3pNd2gwV0pDVGVC
            VU9aMXNqZDBjMlVaRlNGTTg2OHRCL3cKTfsRoJ5KTryNHHUOxg1+cwdLplN+qx/5
            ZXz3hEcJ7h8T7drDo6VVnhy9MxyDRTE3AZZPn+wowk4rDhgwfQQJzA==
            -----END AGE ENCRYPTED FILE-----
          recipient: age1q3g2zksppf933tcsx6cqt0yq4c9wy0y6sat9j6h6kaadq4pygdysrz00fl
    encrypted_regex: ^(data|stringData)$
    lastmodified: "2026-12-25T07:33:48Z"
    mac: ENC[AES256_GCM,data:Bu5/OPNHXgUN75I2tjGWF3hJcYvRpnblhw8RWdJrFKD9GxgokjoXsqIFaNkEjtvNuvNptT0lj/nqBwidNN5e1uJ7qpxPMYQeym44+itu+8fxj7eNzWKWv5UYLjHaPwFexVJbKOmEwnCPZN/t+I8QxHyW4NTdqIWDIRTDZzqWyHE=,iv:bRtsdTF1FLrIXOGIfEA1RCsDLMEmaNFIvDfc4S7pxkY=,tag:toO9gac749pbB6yEXjRvFw==,type:str]
    mac_only_encrypted: true
    version: 3.13.1
