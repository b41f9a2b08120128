everprofd(8)

# NAME

everprofd - sample every CPU, continuously, into a store

# SYNOPSIS

*everprofd* [*--config* _FILE_] [*--check*] [*--*_KEY_=_VALUE_]...

# DESCRIPTION

*everprofd* samples the kernel, libraries and programs on every CPU, and writes the samples to a
folder called the _store_. *everprof*(1) controls it and reads the store. To run it as a service,
and see what has been running:

```
sudo systemctl enable --now everprof
sudo everprof dump
sudo everprof report --since 10m
```

After *make install*, first run *systemd-sysusers*(8) to make the user everprof.

The daemon collects the samples of 10 seconds into a _slice_, and appends each slice to the store's
_journal_. Once an hour it _seals_ the journal, which rewrites it as an _epoch_ that is quicker to
read. It deletes old epochs by itself. *everprof.conf*(5) sets these times and limits.

It runs in the foreground and logs to standard error. SIGTERM and SIGINT make it seal the journal
and exit, and SIGHUP makes it read its configuration again. A store has one daemon at a time.

# OPTIONS

Flags override the environment, which overrides the configuration file. A flag's value follows = or
a space. A yes-or-no flag with no value means yes. A repeatable flag replaces the file's whole list.

*--store*, *--socket*, *--event*, *--count*, *--rate*, *--waits*, *--stacks*, *--stack-size*, *--runtimes*, *--arguments*, *--ring-memory*, *--per-cpu*, *--image*, *--app*, *--cgroup*, *--paused*, *--slice*, *--rotate*, *--rotate-size*, *--fold-age*, *--max-age*, *--max-size*
	The keys of *everprof.conf*(5).

*--config* _FILE_
	Read _FILE_, which must exist, in place of _/etc/everprof/everprof.conf_.

*--check*
	Check the settings, and exit. Only the names of events are checked; *everprof events* says
	whether this machine can count them.

*--help*, *--version*
	Print, and exit.

# PERMISSIONS

The daemon needs root, or CAP_PERFMON, CAP_SYSLOG, CAP_SYS_PTRACE, CAP_DAC_READ_SEARCH and
CAP_CHECKPOINT_RESTORE. At kernel.perf_event_paranoid=3, Debian's default, it also needs
CAP_SYS_ADMIN. The service runs as the user everprof with those. Only a small broker keeps them, and
opens things for the rest of the daemon.

For the processes of every user, the daemon reads the top of the stack with each sample, the
mappings, the sampled executables and libraries whatever their mode, and any perf map or jitdump
file. It reads the environment, and keeps only a batch job's name and rank. It opens the memory of a
process that has _libjvm.so_ mapped, read-only, and keeps only the names of its compiled code. The
bytes of stacks are never stored.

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
	The control socket. It serves the Varlink interface org.everprof.control.

# EXIT STATUS

0 after an orderly end, 2 for a wrong flag, and 1 for any other failure.

# SEE ALSO

*everprof*(1), *everprof.conf*(5), *perf_event_open*(2)
