# Starts the managed Redis. The arguments are those of redis-server, and the first is its configuration file.
set -u
data=${OXHERD_DATA:-/data} cgroup=${OXHERD_CGROUP:-/sys/fs/cgroup} said=${OXHERD_TERMINATION_LOG:-/dev/termination-log}
mib=1048576

stop() {
  echo "$2" | tee "$said"
  exit "$1"
}

# A power cut can leave zeros or noise at the end of the newest file, and Redis refuses to load that.
repair() {
  file=$data/appendonlydir/$(sed -n 's/^file \([^ ]*\) .*type i.*/\1/p' "$data"/appendonlydir/*.manifest 2>/dev/null | tail -n 1)
  [ -f "$file" ] || file=$data/appendonly.aof # before Redis 7
  [ -f "$file" ] || return 0
  bad=$(redis-check-aof "$file" 2>/dev/null | sed -n 's/^AOF analyzed: .*diff=\([0-9]*\).*/\1/p')
  [ "${bad:-0}" -gt 0 ] || return 0
  content=$(tail -c "$bad" "$file" | tr -d '\000' | wc -c)
  [ "$content" -le $((16 * mib)) ] ||
    stop 1 "$file is damaged $bad bytes before its end, too far to cut unasked: restore a backup, or run redis-check-aof --fix on it"
  copy=$data/damaged.aof
  kept="The file as it was is in $copy"
  cp "$file" "$copy" || { kept="They are in $copy" && tail -c "$bad" "$file" >"$copy"; } ||
    stop 1 "The end of $file is damaged, and there is no room for a copy: enlarge the volume"
  echo y | redis-check-aof --fix "$file" >/dev/null || stop 1 "redis-check-aof could not repair $file"
  # Only a container that ends can tell the operator anything. The kubelet starts it again.
  stop 75 "Dropped $bad damaged bytes, $((bad - content)) of them zeros, from the end of $file. The writes that they held are lost. $kept"
}

# Half of the container's limit, after 16 MiB for Redis itself: the fork that rewrites the file can double the rest.
by_memory() {
  limit=$(cat "$cgroup/memory.max" "$cgroup/memory/memory.limit_in_bytes" 2>/dev/null)
  # With no limit, cgroup v2 says "max", and v1 has a number of 19 digits.
  case $limit in '' | *[!0-9]* | ?????????????????*) return ;; esac
  echo $((limit > 32 * mib ? (limit - 16 * mib) / 2 : limit / 4))
}

# A container with no limit shares the node, so the node's memory bounds a large volume's share.
by_volume() {
  size=$(($(stat -f -c '%b * %S' "$data" || echo "$OXHERD_VOLUME_BYTES")))
  share=$(((size > 0 && size < OXHERD_VOLUME_BYTES ? size : OXHERD_VOLUME_BYTES) / OXHERD_VOLUME_PER_MEMORY))
  node=$(sed -n 's/^MemTotal: *\([0-9]*\) kB/\1/p' /proc/meminfo)
  [ -z "$node" ] || [ -n "$(by_memory)" ] || share=$((share < node * 256 ? share : node * 256))
  echo $share
}

# How much memory the stored data takes. Only loading it tells, so a Redis that nobody can reach does that.
measure() {
  socket=/dev/shm/oxherd-measuring-$$
  redis-server "$@" --port 0 --unixsocket $socket --auto-aof-rewrite-percentage 0 >/dev/null &
  while kill -0 $! 2>/dev/null && command -v redis-cli >/dev/null; do
    state=$(redis-cli -s $socket info 2>/dev/null)
    case $state in *[!_]loading:0*) echo "$state" | sed -n 's/^used_memory:\([0-9]*\).*/\1/p' && break ;; esac
    sleep 0.1
  done
  kill -9 $! 2>/dev/null
  wait
  rm -f $socket
}

# A volume from before there was a limit can hold more than the limit, and would then take no job. So it gets
# what it holds on top of half the usual limit, until it has shrunk to that half. The file says how much that is.
inherited() {
  record=$data/inherited-bytes half=$1
  shift
  known=$(cat "$record" 2>/dev/null) held=0
  if [ "$known" != 0 ] && { [ -d "$data/appendonlydir" ] || [ -f "$data/appendonly.aof" ]; }; then
    held=$(measure "$@")
    [ -n "$held" ] || { echo "${known:-0}" && return; }
    held=$((held <= half ? 0 : held < ${known:-$held} ? held : ${known:-$held}))
  fi
  [ "$held" = "$known" ] || echo $held >"$record"
  echo $held
}

repair
configuration=$1
shift
most=$(by_volume) of_container=$(by_memory)
held=$(inherited $((most / 2)) "$@")
[ "$held" = 0 ] || most=$((held + most / 2))
exec redis-server "$configuration" --maxmemory $((most < ${of_container:-$most} ? most : ${of_container:-$most})) "$@"
