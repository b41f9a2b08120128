everprofd(8)

# NAME

everprofd - sample every CPU, continuously, into a store

# SYNOPSIS

*everprofd* [*--config* _FILE_] [*--check*] [*--*_KEY_=_VALUE_]...

# DESCRIPTION

*everprofd* samples the kernel, libraries and programs on every CPU through perf_event. It appends
the counts to its store once a slice, and from time to time seals them into an epoch with one file
per image. *everprof*(1) controls it and reads the store.

It runs in the foreground and logs to standard error. SIGTERM and SIGINT make it seal the epoch and
exit, and SIGHUP makes it reread its configuration. A store has one daemon at a time.

To run it as a service:

```
sudo systemd-sysusers
sudo systemctl enable --now everprof
```

# OPTIONS

Settings come from the defaults, the configuration file, the environment and the flags, and the
later wins. A flag's value follows = or a space. A switch alone means yes. A repeatable flag
replaces the file's list.

*--store*, *--socket*, *--event*, *--rate*, *--stacks*, *--stack-size*, *--ring-memory*, *--per-cpu*, *--image*, *--app*, *--cgroup*, *--paused*, *--slice*, *--rotate*, *--rotate-size*, *--fold-age*, *--max-age*, *--max-size*
	The keys of *everprof.conf*(5).

*--config* _FILE_
	Read _FILE_, which must exist, in place of _/etc/everprof/everprof.conf_.

*--check*
	Check the settings, and exit. Events are checked by name: whether this machine can count them
	shows on starting, and in *everprof events*.

*--help*, *--version*
	Print, and exit.

# PERMISSIONS

The daemon needs root, or CAP_PERFMON, CAP_SYSLOG, CAP_SYS_PTRACE, CAP_DAC_READ_SEARCH and
CAP_CHECKPOINT_RESTORE. At kernel.perf_event_paranoid=3, Debian's default, it also needs
CAP_SYS_ADMIN. The service runs as the user everprof with those.

Root and the daemon's own user may run every command. Members of the group everprof may read the
store, and run *everprof status* and *everprof dump*. Others may do nothing. The store shows what
every user ran, and holds copies of programs that carry debug information.

# ENVIRONMENT

*EVERPROF_STORE*, *EVERPROF_SOCKET*
	The keys *store* and *socket*.

# FILES

_/etc/everprof/everprof.conf_
	The configuration, if there is one.

_/var/lib/everprof_
	The store.

_/run/everprof/control_
	The control socket. It speaks Varlink, and describes its interface, org.everprof.control.

# EXIT STATUS

0 after an orderly end, 2 for a wrong flag, and 1 for any other failure.

# SEE ALSO

*everprof*(1), *everprof.conf*(5), *perf_event_open*(2)
