# shellcheck shell=sh
# Prints the installed apps that the shell may profile. Before Android 12, only debuggable ones can be told.
for line in $(cmd package list packages -3 2>/dev/null || pm list packages -3); do
  package=${line#package:}
  case $(simpleperf_app_runner "$package" --show-app-type 2>/dev/null) in
  debuggable | profileable) echo "$package" ;;
  non_profileable) ;;
  *) ! run-as "$package" true >/dev/null 2>&1 || echo "$package" ;;
  esac
done
