list:
    - ENC[AES256_GCM,data:tg==,iv:XBtVH0B1Nug+F86oTrDXFURuifauD2ruO9+MOW8sDZ8=,tag:Sn6tPKkaEM40nx8uRRmSYg==,type:str]
    - ENC[AES256_GCM,data:3VUv37w0dnyc,iv:eztlvutWJtBdbwpIXB0ML7mxTyu9RNfdGKO0bZGgJAI=,tag:yhAMh19V1EtPVs5lqfMI6g==,type:comment]
    - ENC[AES256_GCM,data:5Q==,iv:Ckle2k7aDfoo9bHxkE1hZKLy19xP3DAiDJ8VB4VOMww=,tag:oXoZdYuipOZirLXIMnzXCg==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBNMUQxbnpZU0MxVVlvMERi
            dDVvc0sxTEJNaW5Gb3FrN3gzRVcvdWJxandVClV2VjBaNE1JRDNzdFRyaFdmZ0Jr
            L0h2V0ZZZWVrRTk2blp2TFgrNW8vVnMKLS0tIEdmbS9oNElObEF3Z1FmRjBzbGNo
            VDk4amFRNkdmSkNaT2d1dUhFei80dnMKWH+F0Z9E/GvPxJuify1flCSHEYYoSMXp
            skLKMtNjBEqrZMYH3eKRX7lLqArQeJOQRFFwCqJn4gIVY7Pgwt02MQ==
            -----END AGE ENCRYPTED FILE-----
          recipient: age1q3g2zksppf933tcsx6cqt0yq4c9wy0y6sat9j6h6kaadq4pygdysrz00fl
    lastmodified: "2026-12-25T07:33:48Z"
    mac: ENC[AES256_GCM,data:T5BGB/ORMwnoyqAyoCyby7SEbfzmUnChHAYBWUvXBxEVudy2nkSf5AWFB7p98q2jkSaO6OmVCMIM9O/ChJO07fUcAeQA3j2mqSO/qulldzFzI0uJR2JNHMoIzX5MBYyt+HyP0wHghI9plpjn/O6vLpf5Urk3pvRSXB0fvFeYMJA=,iv:Hy18URcnZkxZbQ91cAElGtq4V3d+Kn9vpNSDaM/JPjw=,tag:JGDbla74LhRikxH5HWSpXQ==,type:str]
    unencrypted_suffix: _unencrypted
    version: 3.13.1
