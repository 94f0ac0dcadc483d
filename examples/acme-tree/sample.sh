#!/bin/sh
# Reads a pid. Then, twenty times a second, prints each childless process from it down, with its ancestors: `make;cc;ld`.
read -r root
while [ -d "/proc/$root" ]; do
  cat /proc/[0-9]*/stat 2>/dev/null | awk -v root="$root" '
    {
      match($0, /\(.*\)/)
      name[$1] = substr($0, RSTART + 1, RLENGTH - 2)
      gsub(/;/, ":", name[$1])
      split(substr($0, RSTART + RLENGTH), rest)
      parent[$1] = rest[2]
      has_child[rest[2]] = 1
    }
    END {
      for (leaf in name) {
        if (leaf in has_child) continue
        stack = name[leaf]
        for (pid = leaf; pid != root && parent[pid] in name; pid = parent[pid]) stack = name[parent[pid]] ";" stack
        if (pid == root) print stack
      }
    }'
  sleep 0.05
done
