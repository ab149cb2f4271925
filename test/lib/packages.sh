# shellcheck shell=bash
#
# Finds the PostgreSQL to build against, and installs the Debian or Ubuntu packages that are missing.
#
# Installing never creates, starts or restarts a cluster. Nothing needs root if nothing is missing.

OLDEST_MAJOR=15
NEWEST_MAJOR=18

say() { printf '%s\n' "$*" >&2; }
die() { say "error: $*"; exit 2; }
have() { command -v "$1" >/dev/null; }

apt_offers() { LC_ALL=C apt-cache policy "$1" 2>/dev/null | grep 'Candidate: [0-9]' >/dev/null; }
is_installed() { [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }
is_root_unasked() { ((EUID == 0)) || sudo -n true 2>/dev/null; }

as_root() {
	if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# apt_prepare WHAT: makes sure that packages can be installed, and updates their lists once.
apt_prepare() {
	[[ -z ${apt_is_updated-} ]] || return 0
	have apt-get || die "please install the equivalent of: $1"
	((EUID == 0)) || { have sudo && { is_root_unasked || sudo -v; }; } ||
		die "cannot become root to install: $1"
	# One broken source makes this fail, although the others may have all that is needed.
	as_root apt-get -qq update >/dev/null 2>&1 || true
	apt_is_updated=1
}

# apt_install PACKAGE...
apt_install() {
	apt_prepare "$*"
	say "Installing $*"
	as_root bash "$(dirname "${BASH_SOURCE[0]}")/apt-install" "$@"
}

# need COMMAND[:PACKAGE]...: installs the package of each command that is not on PATH.
need() {
	local item missing=()
	for item; do
		have "${item%%:*}" || missing+=("${item#*:}")
	done
	((${#missing[@]} == 0)) || apt_install "${missing[@]}"
}

# want PACKAGE...: installs those that exist, if that takes no password.
want() {
	local package missing=()
	have apt-get && is_root_unasked || return 0
	for package; do
		is_installed "$package" && continue
		apt_prepare "$package"
		if apt_offers "$package"; then missing+=("$package"); fi
	done
	((${#missing[@]} == 0)) || apt_install "${missing[@]}" || say "Going on without ${missing[*]}"
}

debian_pg_config() { echo "/usr/lib/postgresql/$1/bin/pg_config"; }
major_of() { "$1" --version | sed -E 's/^[^0-9]*([0-9]+).*/\1/'; }

# The pg_config of libpq or of a client package answers too, with no server or headers behind it.
is_complete() {
	have "$1" &&
		[[ -x $("$1" --bindir 2>/dev/null)/postgres && -f $("$1" --pgxs) &&
			-f $("$1" --includedir-server)/postgres.h ]]
}

# Sets PG_CONFIG to the one on PATH, else to that of an installed server, else to apt's newest.
choose_postgres() {
	local major
	PG_CONFIG=pg_config
	if is_complete $PG_CONFIG && (($(major_of $PG_CONFIG) >= OLDEST_MAJOR)); then return; fi

	for ((major = NEWEST_MAJOR; major >= OLDEST_MAJOR; major--)); do
		PG_CONFIG=$(debian_pg_config $major)
		if [[ -x ${PG_CONFIG%/*}/postgres ]]; then return; fi
	done

	apt_prepare "PostgreSQL $OLDEST_MAJOR to $NEWEST_MAJOR, with its server headers"
	for ((major = NEWEST_MAJOR; major >= OLDEST_MAJOR; major--)); do
		PG_CONFIG=$(debian_pg_config $major)
		if apt_offers "postgresql-server-dev-$major"; then return; fi
	done
	die "apt offers no PostgreSQL $OLDEST_MAJOR to $NEWEST_MAJOR:" \
		"add the PostgreSQL project's apt repository, or set PG_CONFIG"
}

# Sets PG_CONFIG (an absolute path) and PG_MAJOR, with all installed that a build and a server need.
need_postgres() {
	local compiler package missing=()
	[[ -n ${PG_CONFIG-} && $PG_CONFIG != pg_config ]] || choose_postgres

	if ! is_complete "$PG_CONFIG" && [[ $PG_CONFIG =~ ^/usr/lib/postgresql/([0-9]+)/bin/ ]]; then
		for package in postgresql-{,server-dev-}"${BASH_REMATCH[1]}"; do
			is_installed "$package" || missing+=("$package")
		done
		((${#missing[@]} == 0)) || apt_install "${missing[@]}"
	fi
	is_complete "$PG_CONFIG" || die "$PG_CONFIG does not lead to a server and its headers"

	PG_CONFIG=$("$PG_CONFIG" --bindir)/pg_config
	PG_MAJOR=$(major_of "$PG_CONFIG")
	((PG_MAJOR >= OLDEST_MAJOR)) ||
		die "$PG_CONFIG is PostgreSQL $PG_MAJOR, and $OLDEST_MAJOR or later is needed"

	# A conda environment keeps its compiler beside pg_config.
	PATH=${PG_CONFIG%/*}:$PATH
	read -r compiler _ < <("$PG_CONFIG" --cc)
	need make "$compiler:gcc" pgrep:procps
	# The server's headers include those of the libraries that it was built with.
	if is_packaged; then want libc6-dev libicu-dev libkrb5-dev; fi
}

is_packaged() { [[ $PG_CONFIG == "$(debian_pg_config "$PG_MAJOR")" ]]; }
