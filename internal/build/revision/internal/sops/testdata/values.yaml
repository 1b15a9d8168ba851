#ENC[AES256_GCM,data:15swC/bxLgoNf0M=,iv:UCfFQh9sbdjqB3zdkhzfXIjpckVod6kMmFarPN664Fs=,tag:4HK4Y+CfA6FbkdAkkqPh0g==,type:comment]
password: ENC[AES256_GCM,data:QTOwmNFuWg==,iv:dIltAH0v1/7x1s+P/3Iv8Yu9Jesl+KjY09ryiM8L9/A=,tag:ftNapmhUYXeSTAzhWQOWBQ==,type:str] #ENC[AES256_GCM,data:naIcpO42+FqU,iv:EcItSTSkZX9yzJYoQ32427tNo3BAGt/xN7gS9C7hxEI=,tag:lb5MhaZoyaNKtkoA8FjaXQ==,type:comment]
base:
    port: ENC[AES256_GCM,data:ftvyOg==,iv:E5hRyMH9TOSpmoZJoWcxOlVT7m9cx4W/hleXXEXGv30=,tag:QCj+f8uW0eldBnvpEegvUA==,type:int]
    ratio: ENC[AES256_GCM,data:5Ii1FQ==,iv:facMZyZFnXoCK4EFdUwhEJe9s1+LwflSSwhPwYLoBjg=,tag:K34eam1ARzZJtj3sk8Uikw==,type:float]
db:
    !!merge <<:
        port: ENC[AES256_GCM,data:jciQtw==,iv:QsK9XaJUAjBd1F2J1TQf8WCQGud16uMzJTtjWDKCcXQ=,tag:fiE42DKSXogVrnOOvkkY+A==,type:int]
        ratio: ENC[AES256_GCM,data:FQYR9w==,iv:56TxrooF2judnGXZ6MqYUjBHx2QrW1LgODa8M+lCKbM=,tag:xIvkyRyyRYnb48/wZKYXmg==,type:float]
    enabled: ENC[AES256_GCM,data:/Az1KQ==,iv:6f5q0Qf8cCJQ72B9hJzou+gx9ie3xcwunM6muNUKXow=,tag:9Cl6OBa3Xf8+WERmDpMsRw==,type:bool]
    since: ENC[AES256_GCM,data:4Ryc5O0KgGZRM6as34ZQc8qgaqM=,iv:iTbz7hIRfQMC+klnq4rPiDcV+YE9BdtYgG+6PfUiD4k=,tag:5/5i+l1wS7214vLavbFOfw==,type:time]
    quoted:
        - ENC[AES256_GCM,data:EhkC,iv:tOXdtszjYBc3lJOHwohYGzJs9aSuN9CgRLXLFQ5hXK8=,tag:xn/9PdYpvzPhwwqPvZ87+A==,type:str]
        - ENC[AES256_GCM,data:RMBA,iv:3IErCddH6Jd9p0c1GYU2ckNevMAG9n0cC8GT2YNjqsY=,tag:R7uJ7jq1DyLe0sUKq9rOww==,type:str]
        - ENC[AES256_GCM,data:456Q,iv:RO9zYY4ORtvUs3jf/J4foEwYGeCH85QunCD7+6ybyI4=,tag:c5kdtOW1bM5jtOQOlcZtqg==,type:str]
        - ENC[AES256_GCM,data:RONYog==,iv:5NLRjAW7bEJypZ6LWYKw4bMpuNsoCr2tSnowL56NV8s=,tag:vg2rZNblr8RrzGQILQZ9aw==,type:str]
        - ""
        - ENC[AES256_GCM,data:ZHLe+Bfv,iv:vyrzz8I5PsPHZVm01yp1FJBp7gkhYIcZqVkuCmyOP7s=,tag:ZW3EIOa17qTEnKf+c/GV9w==,type:str]
        - ENC[AES256_GCM,data:NdKzvctYkjPTrQ==,iv:GMq7jUYn4GVe5YMYWvg720nkyikoi21LvsKA2XIFjWY=,tag:Idm0mQKOXuHB9sw1DnEeRA==,type:str]
    nothing: null
    none: {}
    empty: []
    pem: ENC[AES256_GCM,data:5Y2rGXc4n49iRv3zLyM=,iv:sKsukIPLbAU6wOUUh/n1enngWSminxQ3gJISk2Ar0aE=,tag:76e9m4lhFr/ZQOw8ahGpdg==,type:str]
users:
    - name: ENC[AES256_GCM,data:0A==,iv:MEnuW9043yP+2U4yUpzU2ewWrxGLN9jT7KQQ1CuQ7Xs=,tag:afp/M03xU4LKsmzT2wd2TA==,type:str]
    - - ENC[AES256_GCM,data:uFzKNeOp,iv:6roWjChS481WHEA+FM6LTpv6fFGa3wU67HfEedi24vo=,tag:/Um7nC0HQt+qFUE5KE92cQ==,type:str]
note_unencrypted:
    - in the clear
    - 1
    - 1.5
    - false
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBmZ21LRnJPV1lmQldSOVhH
            RkFzMjJJMXhtaFV6TnpWSHY1SEk5Y0c0R0JzClQ1RW1rbGFRMlF0UnVjeCt6cUdQ
            ODgvZk1sYjk0STJ6V25GcER4MitrNXcKLS0tIFFrVnhDRDlOZWVkUzJUM09ZU2U4
            VkJ6aSttTUdGMytyMXpWQ1NvaGEzcHMKsVYklvUM5EKnJf0ZkGjBHvV5sVdXUwup
            GZhvzfCJ9lOGNHxIQyqwWu1XyBbnMa64G0s/3fgb8wO5LIIuMc8BkQ==
            -----END AGE ENCRYPTED FILE-----
          recipient: age1q3g2zksppf933tcsx6cqt0yq4c9wy0y6sat9j6h6kaadq4pygdysrz00fl
    lastmodified: "2026-12-25T07:33:48Z"
    mac: ENC[AES256_GCM,data:+KrwfIhPoQz8A4A772h8h5/JCYSBdpzYbVOh9fd8btgXbjQTU40sycrZXeiCMyHHP5taFehK5k2PloNRQUNakuTQVtPC2aSPbuePdI4UkJvF5Rq5sc/YeiSwDHqZVSs9gHlE2rLENGHcSy+J7UfScYMLXJCef7g04mt45EXHtNA=,iv:bIT8NqEXZGXzqHGrqY91z2Px8UlSOBQSNWKsSSgwlx4=,tag:nYXQ/IeoHuYEzWCuq8UwCQ==,type:str]
    unencrypted_suffix: _unencrypted
    version: 3.13.1
