# shellcheck shell=bash
#
# A sandbox: one temporary folder with a copy of the sources, a copy of PostgreSQL that has the
# extension installed, and a cluster. The tests, the demo, the benchmark and the linters use it.
#
# Nothing outside it is written, the server listens only on a socket inside it, and the folder and
# its processes are gone when the script ends, for whatever reason. From the environment:
#
#   PG_CONFIG        the PostgreSQL to use (default: see packages.sh)
#   PG_DISPOSABLE=1  install into that PostgreSQL itself, and not into a copy. This is for builds
#                    with fixed paths, such as conda's, in an environment made for the purpose.
#   COPT             more compiler flags

set -euo pipefail
shopt -s inherit_errexit nullglob

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck source=test/lib/packages.sh
. "$checkout/test/lib/packages.sh"

# The caller's settings must steer neither the build nor any client to another server.
unset MAKEFLAGS MAKELEVEL MFLAGS DESTDIR
for variable in $(compgen -e -X '!PG[A-Z]*'); do unset "$variable"; done

# The server refuses to run as root. "${as_server[@]}" goes before a command that starts one.
as_server=()
server_user=postgres

# quietly COMMAND...: shows its output only if it fails.
quietly() {
	"$@" >"$sandbox/command.log" 2>&1 || { cat "$sandbox/command.log" >&2; die "failed: $*"; }
}

# end_descendants PID
end_descendants() {
	local child
	for child in $(pgrep -P "$1"); do
		# Stopped first, so that it cannot answer the end of one child by starting the next.
		kill -STOP "$child" 2>/dev/null || continue
		end_descendants "$child"
		kill -KILL "$child" 2>/dev/null || true
	done
}

sandbox_remove() {
	local pid_file
	trap '' INT TERM HUP PIPE
	set +e
	disown -a
	end_descendants $$
	cd /

	# Servers detach from their parent, and TAP tests start their own. A base backup may hold a copy
	# of a pid file and a crash may leave one behind, so only a process that works there is ended.
	while IFS= read -r pid_file; do
		if [[ ! -d /proc/self ]] ||
			"${as_server[@]}" test "/proc/$(head -n 1 "$pid_file")/cwd" -ef "${pid_file%/*}"; then
			"${as_server[@]}" pg_ctl stop -m immediate -D "${pid_file%/*}"
		fi
	done >/dev/null 2>&1 < <(find "$sandbox" -name postmaster.pid 2>/dev/null)
	rm -rf "$sandbox"
}

# After need_postgres: makes $sandbox, copies the sources to $sandbox/source, and goes there.
sandbox_create() {
	local parent=${TMPDIR:-/tmp}

	if ((EUID == 0)); then
		need setpriv:util-linux
		id $server_user &>/dev/null || server_user=nobody
		as_server=(setpriv --reuid "$server_user" --regid "$(id -g $server_user)" --clear-groups)
	fi

	# A socket's path has about 100 bytes, and PGXS cannot quote one.
	[[ $parent =~ ^/[[:alnum:]/._-]{1,40}$ ]] && "${as_server[@]}" test -x "$parent" || parent=/tmp
	sandbox=$(mktemp -d "${parent%/}/windowing.XXXXXX")
	trap sandbox_remove EXIT

	mkdir "$sandbox/source" "$sandbox/tmp"
	user_home=${HOME-}
	export TMPDIR=$sandbox/tmp HOME=$sandbox
	tar -C "$checkout" -c --exclude={.git,./results,./tmp_check,./output_iso,'*.o','*.d','*.list'} . |
		tar -C "$sandbox/source" -x --no-same-owner
	cd "$sandbox/source"
	chmod -R u+w .
	quietly make clean PG_CONFIG="$PG_CONFIG"
}

# npm_install [OPTION...]: the locked packages of test/clients, in the sandbox, with the user's settings.
npm_install() {
	HOME=$user_home npm ci --prefix "$sandbox/source/test/clients" --cache "$sandbox/npm" \
		--ignore-scripts --no-audit --no-fund --no-update-notifier --loglevel=error "$@" >/dev/null
}

# copy_postgres ROOT: it finds its files relative to its programs, so a copy with the layout works.
copy_postgres() {
	local root=$1 bindir=${PG_CONFIG%/*} folder

	mkdir -p "$root$bindir"
	# The folder may be /usr/bin, so only PostgreSQL's own programs are taken.
	cp -L "$bindir"/{postgres,psql,pgbench,pg_*,{init,create,drop,vacuum}db,{create,drop}user} \
		"$root$bindir"
	[[ $("$root$PG_CONFIG" --sharedir) == "$root"/* ]] ||
		die "PostgreSQL in $bindir has fixed paths, so a copy of it cannot be used." \
			"Set PG_DISPOSABLE=1 to let the extension be installed there."

	for folder in "$("$PG_CONFIG" --pkglibdir)" "$("$PG_CONFIG" --sharedir)"; do
		mkdir -p "$root$folder"
		cp -RP "$folder/." "$root$folder"
	done
	# No file of an installed version may stand in for one that this build lacks.
	find "$root" -name 'windowing*' -prune -exec rm -rf {} +
}

# Builds and installs the extension, and puts the PostgreSQL that has it first on PATH.
sandbox_install() {
	local root=
	say "Building for $("$PG_CONFIG" --version)"
	if [[ ${PG_DISPOSABLE-} != 1 ]]; then
		root=$sandbox/postgres
		copy_postgres "$root"
	fi
	make -s -j "$(getconf _NPROCESSORS_ONLN)" install \
		PG_CONFIG="$PG_CONFIG" DESTDIR="$root" >&2 || die "the build failed"
	PATH=$root${PG_CONFIG%/*}:$PATH
}

# sandbox_start [SETTING...]: starts a cluster, and points the PG* variables at it.
sandbox_start() {
	local locale=C
	if locale -a | grep -iE '^C\.utf-?8$' >/dev/null; then locale=C.UTF-8; fi
	unset LANGUAGE "${!LC_@}"
	export LANG=$locale PGHOST=$sandbox PGPORT=5432 PGUSER=postgres PGDATABASE=postgres
	((EUID != 0)) || chown -hR "$server_user" "$sandbox"

	quietly "${as_server[@]}" initdb --no-sync --auth=trust --username=postgres --encoding=UTF8 \
		--locale=$locale -D "$sandbox/data"
	printf '%s\n' "listen_addresses = ''" "unix_socket_directories = '$sandbox'" "$@" \
		>>"$sandbox/data/postgresql.conf"
	"${as_server[@]}" pg_ctl start --silent -D "$sandbox/data" -l "$sandbox/server.log" </dev/null ||
		{ cat "$sandbox/server.log" >&2; die "the server did not start"; }
}

# sql [PSQL_ARGUMENT...]: psql for scripts. It prints bare values and stops at an error.
sql() { psql --no-psqlrc --quiet --no-align --tuples-only --set ON_ERROR_STOP=1 "$@"; }
