everprof.conf(5)

# NAME

everprof.conf - settings of the everprof daemon

# SYNOPSIS

_/etc/everprof/everprof.conf_

# DESCRIPTION

This optional file holds the settings of *everprofd*(8). For example:

```
event = cycles
event = instructions:u@2000003
rate = 99
max-size = 10G   # this host has a large disk
```

After a change, run *everprof reload*; *store*, *socket*, *stacks*, *runtimes* and *arguments* need a restart instead.
*everprofd --check* validates the file, and names the line of any error. Each key is also a flag of
the daemon, and the flag wins.

# PLACES

*store* = _FOLDER_
	Where samples are kept. The default is _/var/lib/everprof_. Under systemd another folder
	must belong to the user everprof, and be named by ReadWritePaths= in a drop-in.

*socket* = _PATH_
	The socket through which *everprof*(1) controls the daemon. The path has at most 107 bytes. The
	default is _/run/everprof/control_.

*everprof*(1) does not read this file. If you change either, set EVERPROF_STORE or EVERPROF_SOCKET
for it.

# SAMPLING

*event* = _NAME_[@_PERIOD_|@_RATE_\Hz]
	What triggers a sample; repeatable. *everprof events* lists the names. With _PERIOD_, a sample is
	taken each time that the event has happened that many times. The default is cycles, or
	cpu-clock where the machine has no hardware counters. A name may be in perf's forms _PMU_/_NAME_/
	and _PMU_/_TERM_=_VALUE_,.../, and the events of a group {_A_,_B_} run together.

*count* = _EVENT_|none
	An event to count exactly and not sample, for *everprof stat*. It takes the names and sets of
	*event*, with no period or rate, and may be repeated. The default is @cpu, which is cycles and
	instructions, where there are hardware counters. That default gives way if it would make a
	sampled event share its counter. Events that are named take turns instead. Sampled events are
	always counted too.

*rate* = _HZ_
	Samples a second on each CPU, for events with no @. From 1 to 1000000, and lowered to the
	kernel's limit. The true rate is up to 1% lower, so that samples do not fall in step with
	periodic work. The default is 49.

*ring-memory* = _SIZE_
	A cap on all the buffers in which the kernel leaves samples, from 64K to 64G. A CPU gets at
	most 4M. The default is 256M.

*per-cpu* = yes|no
	Record which CPU took each sample, for *--cpu* and *--by cpu*. The default is no.

*image* = _GLOB_, *app* = _GLOB_, *cgroup* = _GLOB_
	Keep detail only for these images, programs or cgroups, and count the rest as one row. An
	_image_ is an executable, a library, the kernel or a module; an _app_ is the executable that a
	process runs. The default is to keep everything.

	Each key may be repeated up to 256 times, and a value may be a list, as in _postgres, nginx_.
	Name a file by its base name, its path or a folder above it. *everprof status* names each
	filter that has matched nothing.

	Symbolic links are followed, and so is a link of that base name in PATH. When a link is
	changed, its old and new targets both match.

*paused* = yes|no
	Start with sampling off, until *everprof start*. The default is no.

*waits* = _HZ_
	How many times a second the daemon looks at the threads that are not running, up to 1000. Reading
	commands show what it finds with *--waits*. The default is 1, or 49 under *everprof record*, and 0
	turns it off. It needs the in-kernel helper.

*stacks* = unwind|fp|none
	How call stacks are collected. *unwind*, the default, copies the top of the stack with each
	sample and unwinds it. *fp* copies only 512 bytes and has the kernel follow frame pointers from
	there, which costs less but needs code that keeps them. *none* gives flat profiles.

*stack-size* = *auto* | _SIZE_
	The most of a stack that *unwind* copies, from 1K to 63K. A deeper stack is marked as cut, unless
	frame pointers lead further. With *auto*, the default, the in-kernel helper copies a stack of up
	to 256K whole, and 32K of any other. Without the helper, *auto* is 32K.

*runtimes* = all|none|_NAME_,...
	The runtimes whose functions are named: some of *python*, *ruby*, *php*, *java* and *node*.
	That takes reading their memory. With *none*, nothing of a process's memory is read but the
	top of its stacks. The default is *all*.

*arguments* = none|script|all
	What is kept of a command line: the name that the program was started with; that and the script,
	module, jar or main class that it runs; or the first 2K of the whole line too. Arguments often
	hold passwords. The default is *script*.

# STORAGE

Samples are stored in _slices_ of time, which are appended to the _journal_. The journal is _sealed_
into an _epoch_ from time to time. Old epochs are _merged_ into minutes, _thinned_ if space is
short, and finally deleted.

*slice* = _TIME_
	The length of a slice, which is the time resolution. From 100ms to 1h. The default is 10s.

*rotate* = _TIME_
	Seal the journal at this age, from 100ms to 7d. The default is 1h.

*rotate-size* = _SIZE_
	Seal the journal at this size, from 1K to 1G. The default is 32M.

*fold-age* = _TIME_
	Merge epochs older than this into minutes, from 1s to 3650d. The unit is required. The default is
	3d. Every sample is kept, with its process, thread, address and stack.

*max-age* = _TIME_
	Delete epochs older than this, from 1s to 3650d. The unit is required. The default is 30d.

*max-size* = _SIZE_
	A cap on the whole store, from 1M to 1024T. The default is 2G. To keep within it, the oldest
	epochs are thinned: their totals stay exact by the minute, and a weighted subset of their samples is
	kept. If that is not enough, the oldest are deleted.

# SYNTAX

A line is _key_ = _value_. A repeatable key adds to a list; for any other, the last line wins. A
comment starts with # or ; at the start of a line or after a space. Put a value in single or double
quotes to keep such a character, or spaces at its ends.

A _SIZE_ is a number with K, M, G or T, each a power of 1024: 1G, 1GB and 1 GiB are the same.

A _TIME_ is written like 500ms, 10s, 1h30m, 3d, 2w, 6mo or 1 year. A month is 30 days, and a year
365. 1m is a minute, and 1M is refused as ambiguous.

For yes and no you may also write true and false, on and off, or 1 and 0. Write a path in full: ~
and variables are refused.

The case of a key, indentation, line endings and a UTF-8 byte-order mark make no difference. A line
may have 8192 bytes, and the file 1 MiB.

# SEE ALSO

*everprof*(1), *everprofd*(8)
