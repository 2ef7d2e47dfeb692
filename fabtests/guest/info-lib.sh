# shellcheck shell=bash
# What the tests of rdmastor-info share.

# The user nobody may be unable to reach the build, so it gets copies.
for program in rdmastor-info rdmastor-flood rdmastor-mpi-check; do
	cp "$(command -v "$program")" .
done
cp "$FI_PROVIDER_PATH/librdmastor-fi.so" .
chmod -R a+rX .
export FI_PROVIDER_PATH=$PWD HOME=$PWD

# become_new_user KIB COMMAND... runs it unprivileged, with that lock limit.
become_new_user() {
	exec prlimit --memlock=$(($1 << 10)) setpriv --reuid 65534 --regid 65534 --clear-groups "${@:2}"
}

as_new_user() (
	become_new_user "$@"
)
