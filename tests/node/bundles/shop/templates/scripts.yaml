apiVersion: v1
kind: ConfigMap
metadata:
  name: scripts
data:
  # Answers one connection. Given the right password, it adds any entry to the journal and prints the journal.
  ANSWER: |
    read -r password entry
    [ "$password" = "`cat /data/password`" ] || { echo denied; exit; }
    [ -z "$entry" ] || echo "$entry" >>/data/journal
    echo accepted
    cat /data/journal
  # The client. Its argument is the entry to add, if any.
  QUERY: |
    echo "$PASSWORD $1" | socat -t 30 - TCP4:db:5432,connect-timeout=2 | awk '
      NR == 1 { accepted = /accepted/; next }
      { print }
      END { exit !accepted }'
