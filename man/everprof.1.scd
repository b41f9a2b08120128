everprof(1)

# NAME

everprof - record and read profiles, and control the everprof daemon

# SYNOPSIS

*everprof* _COMMAND_ [_OPTION_...]

# DESCRIPTION

*everprofd*(8) samples every CPU, all the time. *everprof* reads those samples and controls the
daemon. It can also profile one command with no daemon:

```
everprof summary
everprof record -- make -j8 && everprof report
```

This page uses these words:

_store_
	The folder that holds the samples. Reading it needs no daemon.

_image_
	An executable, a library, the kernel or a module. It is known by its content, so each build is
	an image of its own.

_slice_
	The samples of a short stretch of time, 10 seconds by default. It is the finest time that you
	can select.

_epoch_
	A run of slices, an hour's worth by default. The daemon _seals_ it when it is complete, and
	after some days _merges_ its slices into minutes. Where space is short it also _thins_ it, which
	keeps exact totals and a weighted subset of the samples.

_selector_
	A flag that chooses samples. See *SELECTING*.

Data goes to standard output, and messages to standard error. Every command has *-h* or *--help*,
with an example. *everprof --version* gives the version.

# READING

*summary* [_IMAGE_...]
	Says what happened, on one screen: the CPUs in use, the largest units and commands, and
	findings, most important first. A finding is a spike, a lasting rise of CPU use or of waiting,
	a new program or build, or a gap. Each has its time, its owner, the function that explains it,
	and the command that looks closer. Without *--since*, the range is the last 24 hours of
	samples. *--function*, *--symbol*, *--waits* and *--state* do not apply.

	*--top* _N_
		Show _N_ findings, or all for 0. The default is 6 in text and 50 in JSON.

	*--format* text|json

*report* [_IMAGE_...]
	Shows which functions have the most samples, or which processes, lines and so on.

	*--by* _KEY_,...
		Group by image, symbol, function, line, address, loop, app, command, parent, user, process,
		thread, cpu, cgroup, unit, container, pod, job, rank, host, time or, for waits, state. The
		default is image,symbol, or for waits command,state. Loops are found in the
		machine code. Each has its own samples, and a total that adds the loops inside it.

		A sample's function is the innermost one in Python, Ruby, PHP, Java or JavaScript, or else its
		symbol. With that key, line is the function's line. Without *--by*, text adds a table by
		function if a tenth of the samples have one.

	*--top* _N_, *--threshold* _PCT_
		Show _N_ rows, or all for 0. Leave out rows below _PCT_ percent. Without these or *--step*,
		text shows 30 rows, or 3 for each step of *--by time,*_KEY_. JSON and CSV have all rows.

	*--step* _TIME_
		The length of a step of *--by time*. It is rounded up to whole slices.

	*--inclusive*
		Count a sample once for each function on its stack. Text leaves out the outer frames that only
		pass samples on, unless *--top* is 0.

	*--innermost*
		Count a sample for the last frame of its stack. For a wait, that is its place in the kernel.

	*--callers* _GLOB_, *--callees* _GLOB_
		Show what calls a function, or what it calls. These match any frame of a stack, whereas
		*--image* and *--symbol* select by the innermost.

	*--no-inline*
		Give inlined functions no frames.

	*--own-lines*
		Charge code that was inlined from a library's sources, such as Rust's or C++'s standard
		library, to the program's line that calls it.

	*--format* text|json|csv

*annotate* [_IMAGE_... | _SCRIPT_...]
	Shows samples beside the code, hottest function first, and marks loops with bars. Needs an
	image, a script, *--image-id*, *--function*, *--symbol* or *--app*. A script that has changed
	since its program started is shown without its text, unless *--source-dir* names its folder.

	*--source*, *--asm*
		Show source lines, instructions or both. The default is a function's source if it can be
		read, else its instructions.

	*--top* _N_
		Show _N_ functions, or all for 0. The default is 10.

	*--own-lines*
		As for *report*.

	*--context* _N_, *--full*
		Show _N_ lines around each sampled line, 3 by default; or show whole files and functions.

	*--source-dir* _FOLDER_, *--map-prefix* _OLD_=_NEW_
		Find sources that have moved. Both may be repeated. Outside these folders, a source is read
		only if whoever ran the program could read it; if that user is unknown, only if everyone can.

*stat*
	Gives the exact count of every event that was counted or sampled, and ratios such as
	instructions per cycle, each with the share of the time that it had a counter. Counts are of
	whole CPUs, or of a whole recorded command. So of the selectors only *--since*, *--until*,
	*--saved*, *--host*, *--event* and *--cpu* apply. See *count* in *everprof.conf*(5).

	*--by* _KEY_,...
		Give a row for each time, cpu or host.

	*--step* _DURATION_
		The width of a row of *--by time*.

	*--format* text|json|csv

*browse* [_IMAGE_...]
	Serves the page of *export --format html* over the whole selection, so that any range can be
	chosen in a browser. The first line of stdout is the address to open, with a random token. It
	listens on 127.0.0.1 only, only reads, and runs until SIGINT or SIGTERM. From another machine,
	use *ssh -t -L 8040:127.0.0.1:8040* _HOST_ *everprof browse --port 8040*.

	*--port* _N_
		Listen on this port. The default is any free one.

	*--source-dir* _FOLDER_, *--map-prefix* _OLD_=_NEW_
		As for *annotate*.

	*--no-inline*
		Give inlined functions no frames.

*top* [_IMAGE_...]
	Shows the hottest images live. Enter descends to an image's functions and a function's lines, Esc
	goes back, / filters, p pauses, e shows the next event, and q quits. With no daemon writing to
	the store, or with *--until*, it browses what is stored. Functions of runtimes are under rows
	such as [python], and f switches between them and the machine code that ran.

	*--by* image|unit|command|user|container|pod
		What the first level lists. The default is image.

	*--window* _TIME_, *--interval* _TIME_
		How much of the past is shown, and how often it is refreshed. The defaults are 20s and 2s.

	*--socket* _PATH_
		The daemon to ask for its latest samples.

*diff* [_IMAGE_...]
	Compares the selection with a base. Shows how the total cost and each function's cost changed,
	and marks changes that are more than sampling noise. If both sides are recorded commands, cost
	is the total for a run. Otherwise it is the cost per second. Selectors apply to both sides.

	*--base-since* _TIME_, *--base-until* _TIME_, *--base-saved* _NAME_, *--base-store* _PATH_, *--base-image-id* _PREFIX_
		The base: a range, a saved range, another store, or another build. Without these, it is the
		equally long range before *--since*.

	*--fail-above* _PCT_
		Exit with 3 if a function's cost rises beyond noise by more than _PCT_% of the base's total
		cost.

	*--by* _KEY_,...
		Any keys of *report* but time and loop. The default is function; or symbol if you select an
		image or a symbol; or for waits command,state.

	*--inclusive*
		Count a sample once for each function on its stack. The rows start with the one function
		that tells most about each change, marked >.

	*--compare* cost|share
		With *share*, compare each function's share of its side's samples. _PCT_ is then in
		percentage points.

	*--top* _N_, *--no-inline*, *--format* text|json|html
		As for *report*, but text shows 20 rows. The HTML page is a flame graph of the changes.

*cluster* [_IMAGE_...]
	Groups processes, threads or hosts by their samples in each function, and says which differ and
	in what. It chooses the number of groups, and does not split on sampling noise.

	*--by* process|thread|host
		What to compare. The default is process.

	*--method* kmeans|hierarchical, *--seed* _N_
		k-means, which is the default, or Ward's linkage. _N_ seeds the random starts, and is 1 by
		default.

	*--groups* _N_
		Make that many groups, up to 64, whatever the noise.

	*--min-samples* _N_
		Leave out processes, threads or hosts that have fewer samples. The default is 20.

	*--top* _N_
		In text, show that many of the functions that separate the groups, or all for 0. The default is 10.

	*--format* text|json|html|csv, *--raw*
		HTML adds a scatter plot and a dendrogram. CSV is the scaled matrix that was analysed, or
		with *--raw* the samples before scaling.

*xml* [_IMAGE_...]
	Exports XML that is valid against _everprof.xsd_. Needs an image, *--image-id*, *--app* or
	*--all*. An image name that is neither in the range nor a file is an error, unless you add
	*--allow-empty*. The same holds for *export*.

	*--all*
		Export every image.

	*--detail* image|symbol|loop|line|address
		The default is symbol. *image* and *loop* cannot go with *--calls*.

	*--calls*
		Add who calls whom.

	*--counts*
		Add the exact counts of whole CPUs, as *stat* gives them. *--all* adds them by itself.

	*--separate* thread,cpu
		Keep threads or CPUs apart.

*export* *--format* _FORMAT_ [_IMAGE_...]
	Writes the selection for another tool.

	*--format* folded|pprof|callgrind|cachegrind|html|opreport
		A line for each stack, for flame graphs; a profile for *go tool pprof*; files for
		*callgrind_annotate*(1) and *cg_annotate*(1); one self-contained page; or the XML of
		OProfile's *opreport -X*. The pprof file also serves *go build -pgo*.

	*--format* llvm|bolt
		The profile of one build of one _IMAGE_, for *clang -fprofile-sample-use* or for
		*llvm-bolt -data*. The first needs a build with *-g -fdebug-info-for-profiling*, and the
		second its symbol table. If several builds ran, choose one with *--image-id*.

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
	*--store* reads on any machine. Given several stores or archives, it merges them. It also keeps
	each slice's totals, and the callers in other images that the selected stacks pass through.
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
	was merged, thinned or removed before it was sent gets a warning, and a row in the table _gaps_. The
	tables are defined in
	_PREFIX/share/everprof/clickhouse.sql_.

	Needs an image, *--image-id*, *--app*, *--cgroup*, *--unit*, *--container*, *--job* or *--all*.
	Also takes *--exclude-image*, *--event*, *--rank*, *--host*, *--debug-dir*, *--no-debuginfod* and
	*--store*, which cannot be an archive. *--since* and *--until* pick whole epochs.

	*--database* _NAME_
		The default is everprof.

	*--credentials* _FILE_
		Log in with the one line of this file, _USER_:_PASSWORD_. A URL that holds a user, a
		password or a query is refused.

	*--ca-file* _FILE_
		Trust the authorities in this PEM file in place of the system's.

	*--timeout* _TIME_, *--batch-size* _SIZE_
		How long a request may take, and its size before compression. The defaults are 2m and 16M.

	*--state* _FOLDER_
		Where to note what has been sent. The default is _~/.local/state/everprof-push_.

	*--waits*, *--with-waits*
		Send waits in place of CPU samples, or besides them. They go into the table _waits_.

	*--again*
		Also send what was sent before, for example after you install debug symbols. The new rows
		replace the old.

	*--config* _FILE_
		Read settings from lines of _key_ = _value_. A flag overrides its key. The keys are clickhouse,
		database, ca-file, timeout, batch-size, store, debug-dir, all, waits, with-waits, and the selectors other than
		since and until.

*everprof-push.timer* runs *push* every 10 to 20 minutes once it is enabled, with
_/etc/everprof/push.conf_ and, if it is there, _/etc/everprof/push.credentials_.

# SELECTING

*archive* and every reading command but *check* take these. A sample must match every flag that you
give, and one value of a flag that you repeat. In a _GLOB_, \* also matches /. If nothing matches, the
command fails and lists the nearest names.

*--store* _PATH_
	A store, an archive or a folder of archives. Several are merged by image, and samples that are
	in more than one count once. The default is EVERPROF_STORE, else _./everprof.data_ if it is
	there, else _/var/lib/everprof_.

*--since* _TIME_, *--until* _TIME_
	Such as 10m, 14:05, 'yesterday 03:10', '2026-12-25 14:05' or ISO 8601; local time unless a
	zone is given. A bare number is refused. A slice is selected if it starts in the range. A
	range shorter than a slice also takes the slice in which it starts.

*--saved* _NAME_
	Reads that saved range in place of the history.

*--waits*
	Read waits in place of CPU samples: the time that threads spent off a CPU. The event is wait,
	and its count is in nanoseconds. A wait counts for the program's own innermost call, and its
	stack goes on into the kernel. Text gives the mean number of threads waiting, and by thread or
	command also their time running.

*--state* _NAME_,...
	Waits in that state: runnable, disk, lock, io, child, sleep, stopped or other.

*--idle*
	Also show the waits of threads that did not run in the range. Otherwise text and pages leave
	those out, unless they waited for a lock, the disk or a CPU.

*--image* _GLOB_, *--exclude-image* _GLOB_
	The file that holds the sampled address, by its path, its base name, or the link that it was
	started by. Bare arguments are images. The kernel is [kernel].

*--image-id* _PREFIX_
	One build of an image. *list* shows the ids.

*--app* _GLOB_
	A program, by its path or the name that it was started with. That includes the libraries and the
	kernel code that it ran in.

*--command* _GLOB_, *--under* _GLOB_
	A command, by its whole text or by any of its words; or that and all that it started.

*--user* _NAME_
	A user, by name or by number.

*--function* _GLOB_
	A function in the program's own language, with the native code that it ran. A sample that has
	none goes by its symbol.

*--symbol* _GLOB_, *--event* _GLOB_, *--host* _GLOB_
	A function of machine code, an event, a host. A function may be given as reports print it: as
	postgres+0x3a41c0 in a stripped image, or as 'parse (inlined)' to select its inlined copies too.

*--pid* _LIST_, *--tid* _LIST_, *--cpu* _LIST_
	Such as 0,2-3. CPUs can be selected only if they were sampled with *per-cpu*.

*--cgroup* _GLOB_, *--unit* _GLOB_, *--container* _NAME_, *--pod* _GLOB_
	A cgroup with those below it; a systemd unit; a container, by its name or the start of its id; a
	Kubernetes pod, as _NAME_ or _NAMESPACE_/_NAME_. A unit inside a container is written like 101/nginx.

*--job* _GLOB_, *--rank* _LIST_
	A Slurm or MPI job, and ranks of it, as the launcher's environment names them.

*--arguments*
	Give whole command lines, if the daemon kept them. Only *report* does so without this flag.

*--allow-empty*
	Write a valid, empty result if nothing matches.

*--debug-dir* _FOLDER_
	Look here first for debug files.

*--no-debuginfod*
	Act as if *DEBUGINFOD_URLS* were not set. *opreport* and *opannotate* take it too.

*-o*, *--output* _FILE_
	Write _FILE_, whole or not at all. %h in it is the host's name. Without *--format*, an ending
	such as .json, .csv or .html chooses the format.

# RECORDING

*record* [_OPTION_...] [--] [_COMMAND_ [_ARGUMENT_...]]
	Samples _COMMAND_ and its descendants at 997 Hz, and exits with _COMMAND_'s status. It ignores
	the system's daemon and configuration, and needs no privilege where the kernel allows. Without
	privilege, kernel code and very brief threads get no samples, and count as [unsampled]. Under
	sudo, _COMMAND_ and the store belong to the invoking user. Ctrl-C, SIGTERM or SIGHUP ends the
	recording, keeps it, and reaches _COMMAND_ too.

	*--store* _FOLDER_
		The default is _./everprof.data_. The run before is kept as _FOLDER_.old. A run that
		cannot start changes neither, and a folder that *record* did not make is never moved or
		emptied.

	*--append*
		Add this run to the store, and keep the runs before it.

	*-a*, *--all*
		Sample the whole machine, as with no _COMMAND_.

	*--duration* _TIME_
		End after this long. A _COMMAND_ that still runs is sent SIGTERM, and if that kills it
		the status is 0.

	*-e*, *--event*, *--count*, *--rate*, *--waits*, *--stacks*, *--stack-size*, *--runtimes*, *--arguments*, *--ring-memory*, *--per-cpu*, *--image*, *--app*, *--cgroup*, *--slice*, *--rotate*, *--rotate-size*, *--fold-age*, *--max-age*, *--max-size*
		As in *everprof.conf*(5).

# CONTROLLING THE DAEMON

Each command returns when its work is done. Members of the group everprof may run *status* and
*dump*; the rest need root.

*status*
	Shows the state, the events, the samples taken and lost, what the daemon costs, and the size
	and span of its store.

	*--format* text|json|prometheus
		For node_exporter's textfile collector, write the prometheus format to a file with *-o*.

*start* [*--event* _EVENT_]... [*--rate* _HZ_]
	Turns sampling on. If it is already on, switches to the events or rate that you give.

*stop*
	Turns sampling off and seals the epoch. The daemon stays.

*dump*
	Puts every sample taken so far on disk, synced and visible to readers.

*rotate*
	Seals the epoch.

*reload*
	Has the daemon reread its configuration. What *start* and *stop* chose stays in force. If the
	file has an error, the old configuration stays. Lists the changed keys that need a restart.

*save* _NAME_ [*--since* _TIME_] [*--until* _TIME_]
	Protects that range, or every sample so far, from thinning and removal. Fails if it does not fit within
	*max-size*.

*forget* _NAME_
	Stops protecting a saved range.

*reset*
	Erases every sample that no saved range holds, and the names and binaries of programs that
	have ended.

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

*doctor* [*--counters*] [*--store* _PATH_] [*--debug-dir* _FOLDER_]... [*--no-debuginfod*] [*--format* text|json]
	Checks privilege, the PMU, kallsyms, the in-kernel helper, limits, the daemon and the store, and lists the images
	with the most unnamed samples, each with its remedy. Needs no privilege, daemon or store, and
	changes nothing. Exits 1 only if sampling cannot work or the store is unusable. Also takes
	*--socket* and *--timeout*. With *--counters*, it instead runs loops whose events are known, says
	for each event whether the count and the sampled places are right, and exits 1 if not.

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
	How many seconds to wait, in all, while those servers send nothing. The default is 5.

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
