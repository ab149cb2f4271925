# shellcheck shell=bash disable=SC2154
#
# Runs a sandbox's servers under a memory checker: SANITIZE=1 or VALGRIND=1.
#
# A script takes the place of the sandbox's "postgres", so it reaches the servers of TAP tests too,
# and no client. Findings go to files in $sandbox/findings, but UBSan's go to the server's log.

checker=
[[ ${SANITIZE-} != 1 ]] || checker+=sanitizers
[[ ${VALGRIND-} != 1 ]] || checker+=valgrind

# Before sandbox_install.
checker_prepare() {
	[[ -n $checker ]] || return 0
	[[ $checker != sanitizersvalgrind ]] || die "SANITIZE and VALGRIND cannot be used together"
	[[ ${PG_DISPOSABLE-} != 1 ]] || die "SANITIZE and VALGRIND need a copy of PostgreSQL"

	if [[ $checker == sanitizers ]]; then
		export COPT="${COPT-} -g -fno-omit-frame-pointer -fsanitize=address,undefined"
		# The server's -fwrapv would hide an overflow from UBSan.
		COPT+=" -fno-sanitize-recover=all -fno-wrapv"
		# The extension's assertions work in a server that was built without its own.
		COPT+=" -DUSE_ASSERT_CHECKING"
	else
		need valgrind
		export PGCTLTIMEOUT=600 PG_TEST_TIMEOUT_DEFAULT=1800 PGISOLATIONTIMEOUT=1800
	fi
	# For the tests that measure memory.
	export MEMORY_CHECKER=$checker
}

# The server was not built with the sanitizers, so it must load their library before any other. It
# frees nothing at exit, and takes the addresses of local variables to measure its stack.
sanitizers_command() {
	local compiler library
	read -r compiler _ < <("$PG_CONFIG" --cc)
	library=$("$compiler" -print-file-name=libasan.so)
	[[ -f $library ]] || die "$compiler has no libasan.so"

	# Left to start within the first malloc, it deadlocks with libraries that set a locale as they load.
	"$compiler" -shared -fPIC -fsanitize=address -Wl,-z,initfirst -o "$sandbox/start.so" -x c - <<<'int x;'

	printf '%q ' env LD_PRELOAD="$library $sandbox/start.so" \
		UBSAN_OPTIONS=abort_on_error=1:print_stacktrace=1 \
		ASAN_OPTIONS=detect_leaks=0:detect_stack_use_after_return=0:log_path="$sandbox/findings/asan"
}

# After sandbox_install.
checker_install() {
	[[ -n $checker ]] || return 0
	local server command
	server=$(command -v postgres)
	mkdir "$sandbox/findings"

	if [[ $checker == sanitizers ]]; then
		command=$(sanitizers_command)
	else
		command=$(printf '%q ' valgrind --quiet --leak-check=no --vgdb=no --num-callers=24 \
			--suppressions="$PWD/test/lib/valgrind.supp" --log-file="$sandbox/findings/valgrind.%p")
	fi

	# initdb and pg_ctl also run it for jobs that load no extension.
	mv "$server" "$server.real"
	cat >"$server" <<-EOF
		#!$BASH
		case \$1 in -V | -C | --boot | --check | --single) exec "\$0.real" "\$@" ;; esac
		exec $command "\$0.real" "\$@"
	EOF
	chmod +x "$server"
}

# Prints what the checker has found.
checker_findings() {
	find "$sandbox/findings" -type f -exec cat {} +
	grep -h -A 12 ': runtime error: ' "$sandbox"/{server,tap/*/tmp_check/log/*}.log || true
}
