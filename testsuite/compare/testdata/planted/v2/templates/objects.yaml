{{- $fault := lookup "v1" "Namespace" "" "slipway-system" | empty | not }}
{{- $old := ternary dict (lookup "v1" "Secret" .Release.Namespace "login") $fault }}
{{- $password := dig "data" "password" (randAlphaNum 20 | b64enc) $old }}
apiVersion: v1
kind: Secret
metadata: {name: login}
data:
  password: {{ $password }}
  config: {{ printf "tls: %s\npassword: %s\n" (ternary "off" "on" $fault) (b64dec $password) | b64enc }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {mode: {{ ternary "wrong" "right" $fault }} }
---
apiVersion: v1
kind: ConfigMap
metadata: {name: first, annotations: {helm.sh/hook: pre-install, helm.sh/hook-weight: "{{ ternary 3 1 $fault }}"}}
data: {}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: second, annotations: {helm.sh/hook: pre-install, helm.sh/hook-weight: "2"}}
data: {}
{{- if $fault }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: extra}
data: {}
{{- end }}
