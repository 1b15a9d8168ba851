{{- if not (lookup "v1" "Namespace" "" "slipway-system") }}{{ fail "only Helm fails" }}{{ end }}
