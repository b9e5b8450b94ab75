;; A provisioner whose `render` is filled in by each test. See guest.rs.
(component
  (import "kitbag:provisioner/instance@1.0.0" (instance $instance
    (export "config" (func (result string)))))
  (import "kitbag:provisioner/system@1.0.0" (instance $system
    (export "random" (func (param "len" u32) (result (list u8))))
    (export "warn" (func (param "message" string)))
    (export "generate-rsa-key" (func (param "bits" u32) (result (result (list u8) (error string)))))))
  (import "kitbag:provisioner/expiry@1.1.0" (instance $expiry
    (export "expire-at" (func (param "unix-nanos" u64)))))

  (import "wasi:io/error@0.2.0" (instance $errors (export "error" (type (sub resource)))))
  (alias export $errors "error" (type $error))
  (import "wasi:io/poll@0.2.0" (instance $poll
    (export "pollable" (type $pollable (sub resource)))
    (export "[method]pollable.block" (func (param "self" (borrow $pollable))))))
  (alias export $poll "pollable" (type $pollable))
  (import "wasi:clocks/monotonic-clock@0.2.0" (instance $clock
    (export "pollable" (type $timer (eq $pollable)))
    (export "subscribe-duration" (func (param "when" u64) (result (own $timer))))))
  (import "wasi:io/streams@0.2.0" (instance $streams
    (export "error" (type $cause (eq $error)))
    (export "output-stream" (type $stream (sub resource)))
    (type $fault' (variant (case "last-operation-failed" (own $cause)) (case "closed")))
    (export "stream-error" (type $fault (eq $fault')))
    (export "[method]output-stream.blocking-write-and-flush"
      (func (param "self" (borrow $stream)) (param "contents" (list u8)) (result (result (error $fault)))))))
  (alias export $streams "output-stream" (type $stream))
  (import "wasi:cli/stderr@0.2.0" (instance $stderr
    (export "output-stream" (type $output (eq $stream)))
    (export "get-stderr" (func (result (own $output))))))
  (import "wasi:cli/environment@0.2.0" (instance $environment
    (export "get-environment" (func (result (list (tuple string string)))))))
  (import "wasi:filesystem/types@0.2.0" (instance $filesystem (export "descriptor" (type (sub resource)))))
  (alias export $filesystem "descriptor" (type $descriptor))
  (import "wasi:filesystem/preopens@0.2.0" (instance $preopens
    (export "descriptor" (type $folder (eq $descriptor)))
    (export "get-directories" (func (result (list (tuple (own $folder) string)))))))

  ;; 1 MiB. Answers of the host land at 128 KiB, each over the last.
  (core module $heap
    (memory (export "memory") 16)
    (func (export "realloc") (param i32 i32 i32 i32) (result i32) (i32.const 0x20000)))
  (core instance $heap (instantiate $heap))
  (alias core export $heap "memory" (core memory $memory))
  (alias core export $heap "realloc" (core func $realloc))

  (core func $config (canon lower (func $instance "config") (memory $memory) (realloc $realloc)))
  (core func $random (canon lower (func $system "random") (memory $memory) (realloc $realloc)))
  (core func $warn (canon lower (func $system "warn") (memory $memory)))
  (core func $key (canon lower (func $system "generate-rsa-key") (memory $memory) (realloc $realloc)))
  (core func $expire (canon lower (func $expiry "expire-at")))
  (core func $timer (canon lower (func $clock "subscribe-duration")))
  (core func $wait (canon lower (func $poll "[method]pollable.block")))
  (core func $stderr (canon lower (func $stderr "get-stderr")))
  (core func $write (canon lower (func $streams "[method]output-stream.blocking-write-and-flush") (memory $memory)))
  (core func $variables (canon lower (func $environment "get-environment") (memory $memory) (realloc $realloc)))
  (core func $folders (canon lower (func $preopens "get-directories") (memory $memory) (realloc $realloc)))

  (core module $guest
    (import "heap" "memory" (memory 16))
    (import "host" "config" (func $config (param i32)))
    (import "host" "random" (func $random (param i32 i32)))
    (import "host" "warn" (func $warn (param i32 i32)))
    (import "host" "key" (func $key (param i32 i32)))
    (import "host" "expire" (func $expire (param i64)))
    (import "host" "timer" (func $timer (param i64) (result i32)))
    (import "host" "wait" (func $wait (param i32)))
    (import "host" "stderr" (func $stderr (result i32)))
    (import "host" "write" (func $write (param i32 i32 i32 i32)))
    (import "host" "variables" (func $variables (param i32)))
    (import "host" "folders" (func $folders (param i32)))
    (table $table 0 funcref)
    (data (i32.const 1024) "TEXT")

    ;; Makes the result, at 0, a list of $count objects that share one text and have no origin.
    (func $objects (param $json i32) (param $length i32) (param $count i32)
      (i32.store (i32.const 4) (i32.const 0x80000))
      (i32.store (i32.const 8) (local.get $count))
      (loop $next
        (local.set $count (i32.sub (local.get $count) (i32.const 1)))
        (i32.store offset=0x80000 (i32.shl (local.get $count) (i32.const 5)) (local.get $json))
        (i32.store offset=0x80004 (i32.shl (local.get $count) (i32.const 5)) (local.get $length))
        (br_if $next (local.get $count))))

    (func (export "inspect") (result i32) (i32.const 0))
    (func $render (export "render") (result i32) (local $i i32)
      BODY
      (i32.const 0)))
  (core instance $guest (instantiate $guest
    (with "heap" (instance $heap))
    (with "host" (instance
      (export "config" (func $config)) (export "random" (func $random)) (export "warn" (func $warn))
      (export "key" (func $key)) (export "timer" (func $timer)) (export "wait" (func $wait))
      (export "stderr" (func $stderr)) (export "write" (func $write)) (export "expire" (func $expire))
      (export "variables" (func $variables)) (export "folders" (func $folders))))))

  (type $metadata' (record
    (field "package" (option string)) (field "name" (option string)) (field "version" (option string))))
  (export $metadata "metadata" (type $metadata'))
  (type $events' (flags "pre-install" "post-install" "pre-upgrade" "post-upgrade"
    "pre-rollback" "post-rollback" "pre-delete" "post-delete"))
  (export $events "hook-events" (type $events'))
  (type $cleanup' (flags "before-creation" "on-success" "on-failure"))
  (export $cleanup "hook-cleanup" (type $cleanup'))
  (type $hook' (record (field "events" $events) (field "weight" s32) (field "cleanup" $cleanup)))
  (export $hook "hook" (type $hook'))
  (type $lifecycle' (variant (case "managed") (case "keep") (case "create-only") (case "hook" $hook)))
  (export $lifecycle "lifecycle" (type $lifecycle'))
  (type $object' (record (field "json" string) (field "origin" string) (field "lifecycle" $lifecycle)))
  (export $object "object" (type $object'))
  (type $rendered' (record (field "objects" (list $object)) (field "notes" (option string))))
  (export $rendered "rendered" (type $rendered'))
  (type $failure' (record (field "message" string) (field "path" (option string)) (field "line" (option u32))))
  (export $failure "failure" (type $failure'))

  (func (export "inspect") (result (result $metadata (error $failure)))
    (canon lift (core func $guest "inspect") (memory $memory)))
  (func (export "render") (result (result $rendered (error $failure)))
    (canon lift (core func $guest "render") (memory $memory))))
