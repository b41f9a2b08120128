everprof(1)

# NAME

everprof - record and read profiles, and control the everprof daemon

# SYNOPSIS

*everprof* _COMMAND_ [_OPTION_...]

# DESCRIPTION

*everprofd*(8) samples every CPU into a store. *everprof* controls it and reads the store; reading
needs no daemon. An _image_ is a program, a library or the kernel, known by its content. A _slice_
is the unit of time, and an _epoch_ a sealed run of slices.

Data goes to standard output and all else to standard error. Every command has *-h* or *--help*,
with an example. *everprof --version* gives the version.

# READING

*report* [_IMAGE_...]
	Shows where the samples fell.

	*--by* _KEY_,...
		Group by image, symbol, line, address, loop, app, process, thread, cpu, cgroup, unit,
		container, job, rank, host or time. The default is image,symbol. Loops are found in the
		machine code; each has its function, lines, depth, own samples, and total with the loops within it.

	*--top* _N_, *--threshold* _PCT_
		Show _N_ rows, or all for 0; leave out rows below a share. Text shows 30 rows by default,
		and JSON and CSV all.

	*--step* _TIME_
		The width of a row of *--by time*. A slice counts whole in the row in which it starts.

	*--inclusive*
		Count a sample once for each function on its stack.

	*--callers* _GLOB_, *--callees* _GLOB_
		Show what calls a function, or what it calls. These match any frame of a stack, whereas
		*--image* and *--symbol* select by the innermost.

	*--no-inline*
		Give inlined functions no frames.

	*--format* text|json|csv

*annotate* [_IMAGE_...]
	Shows samples beside the code, hottest function first, with a bar for each loop around a line.
	Needs an image, *--symbol* or *--app*.

	*--source*, *--asm*
		Show source lines, instructions or both. The default is a function's source if it can be
		read, else its instructions.

	*--top* _N_
		Show _N_ functions, or all for 0. The default is 10.

	*--context* _N_, *--full*
		Show _N_ lines around each that has samples, 3 by default; or whole files and functions.

	*--source-dir* _FOLDER_, *--map-prefix* _OLD_=_NEW_
		Find sources that have moved. Both may be repeated. Outside these folders, a source is read
		only if whoever ran the program could read it.

*top* [_IMAGE_...]
	Shows the hottest images live. Enter descends to an image's functions and a function's lines, Esc
	goes back, / filters, p pauses, e shows the next event, and q quits. With no daemon writing to
	the store, or with *--until*, it browses what is stored.

	*--window* _TIME_, *--interval* _TIME_
		How much of the past is shown, 20s by default; and how often it is refreshed, 2s.

	*--socket* _PATH_
		The daemon to ask for its latest samples.

*diff* [_IMAGE_...]
	Shows how the cost of the whole and of each function changed from a base, and marks what is more
	than sampling noise. Cost is the total of a run when both sides are recorded commands, and
	otherwise the count a second. Selectors apply to both sides.

	*--base-since* _TIME_, *--base-until* _TIME_, *--base-saved* _NAME_, *--base-store* _PATH_, *--base-image-id* _PREFIX_
		The base: a range, a saved range, another store, or another build.

	*--fail-above* _PCT_
		Exit with 3 if a function's cost rises beyond noise by more than _PCT_% of the base's whole
		cost.

	*--compare* cost|share
		With *share*, judge each function's share of its side, and take _PCT_ as points of share.

	*--top* _N_, *--no-inline*, *--format* text|json|html
		As for *report*, but text shows 20 rows. The page has a differential flame graph.

*cluster* [_IMAGE_...]
	Groups processes, threads or hosts by their samples in each function, and says which differ and
	in what. It chooses the number of groups, and sampling noise makes none.

	*--by* process|thread|host
		What a row is. The default is process.

	*--method* kmeans|hierarchical, *--seed* _N_
		Seeded k-means, which is the default, or Ward's linkage. The default seed is 1.

	*--groups* _N_
		Make that many groups, up to 64, whatever the noise.

	*--min-samples* _N_
		Set aside rows with fewer samples. The default is 20.

	*--top* _N_
		In text, show that many separating features, or all for 0. The default is 10.

	*--format* text|json|html|csv, *--raw*
		The page adds a scatter plot and a dendrogram. CSV is the matrix that was analysed, or with
		*--raw* its samples.

*xml* [_IMAGE_...]
	Exports XML that is valid against _everprof.xsd_. Needs an image, *--app* or *--all*.

	*--all*
		Export every image.

	*--detail* image|symbol|loop|line|address
		The default is symbol. *loop* cannot go with *--calls*.

	*--calls*
		Add who calls whom.

	*--separate* thread,cpu
		Keep threads or CPUs apart.

*export* *--format* _FORMAT_ [_IMAGE_...]
	Writes the selection for another tool.

	*--format* folded|pprof|callgrind|cachegrind|html|opreport
		A line for each stack, for flame graphs; a profile for *go tool pprof*; files for
		*callgrind_annotate*(1) and *cg_annotate*(1); one self-contained page; or the XML of
		OProfile's *opreport -X*.

	*--details*, *--debug-info*, *--calls*, *--separate* thread,cpu
		For opreport: add each address, add files and lines, add who calls whom, and keep
		threads or CPUs apart.

	*--no-inline*
		Give inlined functions no frames.

*list* [_IMAGE_...]
	Lists the epochs, the saved ranges, and the images that have samples, build by build.

	*--format* text|json

*check* [*--store* _PATH_]...
	Reads all of a store or an archive. Lists what is damaged or missing, and then exits with 1.

# SENDING

*archive* *-o* _FILE_ [_IMAGE_...]
	Writes the selected samples, with their stacks, names and source lines, as one file that
	*--store* reads on any machine. Given several stores or archives, it merges them. Of what is
	not selected it keeps each slice's totals, and the callers that selected stacks pass through.
	Takes every selector. *-o -* writes to a pipe.

	*--binaries*
		Add the sampled images themselves, for *annotate --asm* and loops.

	*--no-lines*
		Leave out source lines and inlined functions.

	*--no-stacks*
		Leave out call stacks, and the images that are only in them.

*push* *--clickhouse* _URL_ [_IMAGE_...]
	Sends the selected samples of sealed epochs to ClickHouse over HTTP or HTTPS, with their names
	and stacks. It resumes where the last push ended, and each sample counts once. An epoch that
	was folded or removed first is warned of, and entered in the table _gaps_. The tables are in
	_PREFIX/share/everprof/clickhouse.sql_.

	Needs an image, *--image-id*, *--app*, *--cgroup*, *--unit*, *--container*, *--job* or *--all*.
	Also takes *--exclude-image*, *--event*, *--rank*, *--host*, *--debug-dir*, *--no-debuginfod* and *--store*, but no archive.
	*--since* and *--until* pick whole epochs.

	*--database* _NAME_
		The default is everprof.

	*--credentials* _FILE_
		Log in with the one line of this file, _USER_:_PASSWORD_. A URL that holds a user, a
		password or a query is refused.

	*--ca-file* _FILE_
		Trust the authorities in this PEM file in place of the system's.

	*--timeout* _TIME_, *--batch-size* _SIZE_
		How long a request may take, 2m by default; and the size of its rows before compression,
		16M.

	*--state* _FOLDER_
		Where to note what has been sent. The default is _~/.local/state/everprof-push_.

	*--again*
		Also send what was sent before. Its names replace the old ones.

	*--config* _FILE_
		Take what the flags do not give from lines of _key_ = _value_. The keys are clickhouse,
		database, ca-file, timeout, batch-size, store, debug-dir, all, and the selectors other than
		since and until.

*everprof-push.timer* runs *push* every 10 to 20 minutes once it is enabled, with
_/etc/everprof/push.conf_ and, if it is there, _/etc/everprof/push.credentials_.

# SELECTING

*archive* and every reading command but *check* take these. Repeats of one flag are alternatives,
and different flags must all hold. In a _GLOB_, \* also matches /. A selection that matches nothing fails, and names the
nearest things that exist.

*--store* _PATH_
	A store, an archive or a folder of archives. Several are merged by image, and samples that are
	in more than one count once. The default is EVERPROF_STORE, else _./everprof.data_ if it is
	there, else _/var/lib/everprof_.

*--since* _TIME_, *--until* _TIME_
	Such as 10m, 14:05, 'yesterday 03:10', '2026-12-25 14:05' or ISO 8601; local time unless a
	zone is given. A slice is selected if it starts at or after the first and before the second.

*--saved* _NAME_
	Reads that saved range in place of the history.

*--image* _GLOB_, *--exclude-image* _GLOB_
	The file that holds the sampled address, by path or base name. Bare arguments are images.
	The kernel is [kernel].

*--image-id* _PREFIX_
	One build of an image.

*--app* _GLOB_
	A program, with the libraries and the kernel code that it ran in.

*--symbol* _GLOB_, *--event* _GLOB_, *--host* _GLOB_
	A function, an event, a host.

*--pid* _LIST_, *--tid* _LIST_, *--cpu* _LIST_
	Such as 0,2-3. CPUs can be selected only if they were sampled with *per-cpu*.

*--cgroup* _GLOB_, *--unit* _GLOB_, *--container* _PREFIX_
	A cgroup with those below it, a systemd unit, a container's id.

*--job* _GLOB_, *--rank* _LIST_
	A Slurm or MPI job, and ranks of it, as the launcher's environment names them.

*--allow-empty*
	Write a valid, empty result if nothing matches.

*--debug-dir* _FOLDER_
	Look here first for debug files.

*--no-debuginfod*
	Act as if *DEBUGINFOD_URLS* were not set. *opreport* and *opannotate* take it too.

*-o*, *--output* _FILE_
	Write _FILE_, whole or not at all. %h in it is the host's name.

# RECORDING

*record* [_OPTION_...] [--] [_COMMAND_ [_ARGUMENT_...]]
	Runs a private collector at 997 Hz, which ignores the system's daemon and configuration. It
	samples _COMMAND_ and its descendants, without privilege where the kernel allows, and exits
	with _COMMAND_'s status. Under sudo, _COMMAND_ and the store belong to the invoking user.
	Ctrl-C, SIGTERM or SIGHUP ends the recording, keeps it, and reaches _COMMAND_ too.

	*--store* _FOLDER_
		The default is _./everprof.data_. The run before is kept as _FOLDER_.old. A run that
		cannot start changes neither, and a folder that *record* did not make is never moved or
		emptied.

	*--append*
		Add to the store.

	*-a*, *--all*
		Sample the whole machine, as with no _COMMAND_.

	*--duration* _TIME_
		End after this long. A _COMMAND_ that still runs is sent SIGTERM, and if that kills it
		the status is 0.

	*-e*, *--event*, *--rate*, *--stacks*, *--stack-size*, *--ring-memory*, *--per-cpu*, *--image*, *--app*, *--cgroup*, *--slice*, *--rotate*, *--rotate-size*, *--fold-age*, *--max-age*, *--max-size*
		As in *everprof.conf*(5).

# CONTROLLING THE DAEMON

Each command returns when its work is done. Members of the group everprof may run *status* and
*dump*; the rest need root.

*status*
	Shows the state, the events, the samples taken and lost, what the daemon costs, and the size
	and span of its store.

	*--format* text|json|prometheus
		With *-o*, the last suits node_exporter's textfile collector.

*start* [*--event* _EVENT_]... [*--rate* _HZ_]
	Turns sampling on. While it is on, changes to the events or rate given.

*stop*
	Turns sampling off and seals the epoch. The daemon stays.

*dump*
	Puts every sample taken so far on disk, synced and visible to readers.

*rotate*
	Seals the epoch.

*reload*
	Has the daemon reread its configuration. The effect of *start* and *stop* stays, and on an
	error so does the old configuration. Names the keys that need a restart.

*save* _NAME_ [*--since* _TIME_] [*--until* _TIME_]
	Keeps that range, or all so far, from folding and removal. Fails if it does not fit within
	*max-size*.

*forget* _NAME_
	Gives up a saved range.

*reset*
	Erases every sample that no saved range holds.

*shutdown*
	Has the daemon seal the epoch and exit, and returns once it has gone.

All of these take:

*--socket* _PATH_
	The default is EVERPROF_SOCKET, else _/run/everprof/control_.

*--timeout* _TIME_
	Fail after waiting this long; the daemon may still do the work. The default is 60s.

# THIS MACHINE

*events* [*--all*] [*--format* text|json] [_GLOB_]
	Lists the events that this CPU can count; with *--all*, also those that do not work here.

*doctor* [*--store* _PATH_] [*--debug-dir* _FOLDER_]... [*--no-debuginfod*] [*--format* text|json]
	Checks privilege, the PMU, kallsyms, limits, the daemon and the store, and lists the images
	with the most unnamed samples, each with its remedy. Needs no privilege, daemon or store, and
	changes nothing. Exits 1 only if sampling cannot work or the store is unusable. Also takes
	*--socket* and *--timeout*.

# OPROFILE'S COMMANDS

These take OProfile's flags and profile specification. They run as *everprof* _NAME_, or by their own
names with _PREFIX/libexec/everprof/oprofile_ on the PATH. A flag that is not supported is refused,
with what to use instead.

*opreport* [*-ldgcwXfnx*] [*-t* _PCT_] [*-i*|*-e* _GLOB_,...] [*-m* _WHAT_,...] [*-o* _FILE_] [_SPECIFICATION_...]
	Images or symbols, as text or XML. A specification has paths and the words image:,
	lib-image:, image-exclude:, event:, count:, unit-mask:, cpu:, tgid:, tid:, session: and
	archive:. tid:all keeps threads apart, and { A } { B } compares two selections.
	*--session-dir* names the store.

*opannotate* *--source*|*--assembly* [*--search-dirs* _FOLDER_,...] [*--base-dirs* _FOLDER_,...] [*--output-dir* _FOLDER_] [_SPECIFICATION_...]
	Samples beside source files or instructions.

*opcontrol* *--start*|*--stop*|*--dump*|*--shutdown*|*--status*|*--reset*|*--save*=_NAME_|*--list-events*
	Controls a daemon that is already running. *--save* saves every sample so far, and then
	resets. *--event* _NAME_:_COUNT_[:_MASK_[:_KERNEL_[:_USER_]]] is kept in
	_~/.config/everprof/opcontrol-events_ for each later *--start*. *--separate*, *--callgraph*
	and *--image* change nothing, since *everprof.conf*(5) decides.

# ENVIRONMENT

*EVERPROF_STORE*, *EVERPROF_SOCKET*
	The defaults of *--store*, except for *record*, and of *--socket*.

*EVERPROF_READ_MEMORY*
	A size, such as 8G. Raises the cap on the memory that reading a store or an archive may take.

*DEBUGINFOD_URLS*
	Servers to ask for the debug files that this machine lacks.

*DEBUGINFOD_TIMEOUT*
	For how many seconds in all to wait for those servers while no data arrives. The default is 5.

*NO_COLOR*, *TERM*
	There is no colour if the first is set or the second is dumb.

# EXIT STATUS

0 for success, 1 for failure, 2 for wrong usage, 3 from *diff --fail-above*. *record* passes on its _COMMAND_'s status: 128 plus
the number of a signal that killed it, 126 if it cannot be run, and 127 if it is not found.

# EXAMPLES

```
everprof record -- make -j8 && everprof report
everprof report --unit postgresql --since 'yesterday 03:00' --until 03:10
everprof dump && everprof xml /opt/app/bin/app --detail line -o app.xml
everprof archive --since 1h --app solver -o /shared/hosts/%h.epa
everprof cluster --store /shared/hosts --by host
```

# SEE ALSO

*everprofd*(8), *everprof.conf*(5), *libeverprof*(3)
