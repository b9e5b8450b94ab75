{{- range $name, $event := dict "schema" "post-install" "migrate" "pre-upgrade" "backup" "pre-delete" }}
---
{{ include "shop.hook" (dict "name" $name "event" $event "edition" $.Values.edition) }}
{{- end }}
