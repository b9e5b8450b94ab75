{{- /* Prints the name of each round trip that changes its input, and then "held". */}}
{{- define "same" }}{{ if not (deepEqual (index . 1) (index . 2)) }}{{ printf "%s: %#v, not %#v; " (index . 0) (index . 2) (index . 1) }}{{ end }}{{ end }}
{{- $text := .Files.Get "input" }}
{{- $map := dict $text $text "list" (list $text) }}

{{- template "same" list "base64" $text (b64enc $text | b64dec) }}
{{- template "same" list "base32" $text (b32enc $text | b32dec) }}
{{- template "same" list "AES" $text (encryptAES "key" $text | decryptAES "key") }}
{{- template "same" list "split" $text (splitList "," $text | join ",") }}
{{- template "same" list "quote" (b64enc $text) (tpl (printf "{{ b64enc %s }}" (quote $text)) .) }}
{{- template "same" list "%+q" (b64enc $text) (tpl (printf "{{ b64enc %+q }}" $text) .) }}
{{- template "same" list "regexQuoteMeta" $text (regexFind (regexQuoteMeta $text) $text) }}
{{- template "same" list "TOML" $map (toToml $map | fromToml) }}
{{- $_ := fromToml $text | toToml }}

{{- range list $map (fromYaml $text) }}
  {{- template "same" list "deepCopy" . (deepCopy .) }}
  {{- template "same" list "JSON" . (toJson . | fromJson) }}
  {{- template "same" list "raw JSON" . (toRawJson . | fromJson) }}
  {{- template "same" list "pretty JSON" . (toPrettyJson . | fromJson) }}
  {{- /* Helm's own YAML does not give these back, and kitbag writes what Helm writes. */}}
  {{- if not (regexMatch `[\x7f-\x9f\x{fffe}\x{ffff}]|"<<"` (toRawJson .)) }}
    {{- template "same" list "YAML" . (print (toYaml .) "\n" | fromYaml) }}
    {{- template "same" list "pretty YAML" . (print (toYamlPretty .) "\n" | fromYaml) }}
  {{- end }}
{{- end -}}
held
