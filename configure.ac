AC_PREREQ([2.69])
AC_INIT([rdmastor], [0.1.0])
AC_CONFIG_SRCDIR([prov/rdmastor/src/base/os.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
AC_CHECK_TOOL([OBJCOPY], [objcopy], [objcopy])
LT_INIT([disable-static])
dnl Sizes and clock readings are kept in size_t, and exceed 32 bits.
AC_CHECK_SIZEOF([void *])
AS_IF([test "$ac_cv_sizeof_void_p" != 8],
      [AC_MSG_ERROR([rdmastor needs a 64-bit target, and this compiler's is not one])])
m4_ifndef([PKG_PROG_PKG_CONFIG],
	  [m4_fatal([pkg-config is missing (Debian package pkg-config)])])
PKG_PROG_PKG_CONFIG

AC_ARG_ENABLE([tests],
	      [AS_HELP_STRING([--disable-tests],
			      [build without the unit tests and Criterion])],
	      [], [enable_tests=yes])
AC_ARG_ENABLE([storage-tools],
	      [AS_HELP_STRING([--disable-storage-tools],
			      [build without librdmastor-io, rdmastor-nfs and rdmastor-nvme, and what they need])],
	      [], [enable_storage_tools=yes])
AC_ARG_ENABLE([werror],
	      [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AC_ARG_ENABLE([debug],
	      [AS_HELP_STRING([--enable-debug],
			      [check the provider's assertions, as builds with a sanitizer do])])
AC_ARG_ENABLE([sanitizers],
	      [AS_HELP_STRING([--enable-sanitizers],
			      [build with ASan and UBSan])])
AC_ARG_ENABLE([thread-sanitizer],
	      [AS_HELP_STRING([--enable-thread-sanitizer],
			      [build with TSan, and build the tests for it])])
AC_ARG_ENABLE([fuzzers],
	      [AS_HELP_STRING([--enable-fuzzers],
			      [build for libFuzzer, with ASan and UBSan; needs CC=clang])])
AS_IF([test "$enable_fuzzers" = yes], [enable_sanitizers=yes])
AS_IF([test "$enable_sanitizers:$enable_thread_sanitizer" = yes:yes],
      [AC_MSG_ERROR([--enable-sanitizers and --enable-thread-sanitizer need separate builds])])

dnl RS_REQUIRE(PREFIX, MODULE, DEBIAN-PACKAGE) notes a missing library and
dnl carries on, so that one run names them all.
AC_DEFUN([RS_REQUIRE],
	 [PKG_CHECK_MODULES([$1], [$2], [], [missing="$missing
  $2 (Debian package $3)"])])
missing=
RS_REQUIRE([FABRIC], [libfabric >= 1.17], [libfabric-dev])
PKG_CHECK_EXISTS([libfabric < 1.17], [missing="$missing
    libfabric `$PKG_CONFIG --modversion libfabric` is too old: see docs/install.md"])
RS_REQUIRE([VERBS], [libibverbs >= 1.13.35], [libibverbs-dev])
RS_REQUIRE([RDMACM], [librdmacm], [librdmacm-dev])
RS_REQUIRE([UMAD], [libibumad], [libibumad-dev])
RS_REQUIRE([HWLOC], [hwloc >= 2.1], [libhwloc-dev])
AS_IF([test "$enable_storage_tools" = yes],
      [RS_REQUIRE([TIRPC], [libtirpc], [libtirpc-dev])
       RS_REQUIRE([JSON], [json-c >= 0.14], [libjson-c-dev])
       RS_REQUIRE([NVME], [libnvme >= 1.2], [libnvme-dev, with libssl-dev])])
AS_IF([test "$enable_tests" = yes],
      [RS_REQUIRE([CRITERION], [criterion], [libcriterion-dev])])
AS_IF([test -n "$missing"],
      [AC_MSG_ERROR([these libraries are missing:$missing])])
AM_CONDITIONAL([WITH_TESTS], [test "$enable_tests" = yes])
AM_CONDITIONAL([WITH_STORAGE_TOOLS], [test "$enable_storage_tools" = yes])
dnl Their headers would not pass our warnings.
STORAGE_SYSTEM_CFLAGS=`echo " $TIRPC_CFLAGS $JSON_CFLAGS $NVME_CFLAGS" | sed 's/ -I/ -isystem /g'`
AC_SUBST([STORAGE_SYSTEM_CFLAGS])

AC_ARG_ENABLE([nbdkit],
	      [AS_HELP_STRING([--disable-nbdkit],
			      [build without the nbdkit plugin, even if nbdkit's headers are there])])
have_nbdkit=no
AS_IF([test "$enable_nbdkit" != no && test "$enable_storage_tools" = yes],
      [PKG_CHECK_MODULES([NBDKIT], [nbdkit >= 1.30], [have_nbdkit=yes], [:])])
AS_IF([test "$enable_nbdkit:$have_nbdkit" = yes:no],
      [AC_MSG_ERROR([--enable-nbdkit needs the storage tools, and nbdkit >= 1.30 (Debian package nbdkit-plugin-dev)])])
AM_CONDITIONAL([WITH_NBDKIT], [test "$have_nbdkit" = yes])

AC_ARG_ENABLE([usdt],
	      [AS_HELP_STRING([--disable-usdt],
			      [build without USDT probes, even if sys/sdt.h is there])])
AS_IF([test "$enable_usdt" != no],
      [AC_CHECK_HEADERS([sys/sdt.h], [],
			[AS_IF([test "$enable_usdt" = yes],
			       [AC_MSG_ERROR([--enable-usdt needs sys/sdt.h (Debian package systemtap-sdt-dev)])])])])

dnl Only the self-checking MPI program needs MPI.
PKG_CHECK_EXISTS([ompi-c], [mpi_module=ompi-c], [mpi_module=mpich])
PKG_CHECK_MODULES([MPI], [$mpi_module], [have_mpi=yes], [have_mpi=no])
AM_CONDITIONAL([WITH_MPI], [test "$have_mpi" = yes])

dnl Only a benchmark needs UCX.
PKG_CHECK_MODULES([UCX], [ucx >= 1.12], [have_ucx=yes], [have_ucx=no])
AM_CONDITIONAL([WITH_UCX], [test "$have_ucx" = yes])

AS_IF([test "$enable_werror" = yes], [WERROR_CFLAGS=-Werror])
AC_SUBST([WERROR_CFLAGS])
AS_IF([test "$enable_sanitizers" = yes],
      [SANITIZER_CFLAGS="-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer"])
dnl Only the product's own branches guide a fuzzer, not those of its test bed.
dnl The pools look for gcc's macro, which clang lacks.
AS_IF([test "$enable_fuzzers" = yes],
      [SANITIZER_CFLAGS="$SANITIZER_CFLAGS -D__SANITIZE_ADDRESS__ -fsanitize=fuzzer-no-link -fsanitize-coverage-ignorelist=\$(srcdir)/prov/rdmastor/test/fuzz/unguided.txt"])
AM_CONDITIONAL([WITH_FUZZERS], [test "$enable_fuzzers" = yes])
AS_IF([test "$enable_thread_sanitizer" = yes],
      [SANITIZER_CFLAGS=-fsanitize=thread])
AC_SUBST([SANITIZER_CFLAGS])
AS_IF([test "$enable_debug" = yes || test -n "$SANITIZER_CFLAGS"],
      [DEBUG_CPPFLAGS=-DRS_DEBUG])
AC_SUBST([DEBUG_CPPFLAGS])
AM_CONDITIONAL([WITH_THREAD_SANITIZER], [test "$enable_thread_sanitizer" = yes])

AC_DEFINE_UNQUOTED([RS_VERSION_MAJOR], [`echo $VERSION | cut -d. -f1`],
		   [First part of the version])
AC_DEFINE_UNQUOTED([RS_VERSION_MINOR], [`echo $VERSION | cut -d. -f2`],
		   [Second part of the version])
AC_CONFIG_HEADERS([config.h])
AC_CONFIG_FILES([Makefile rdmastor.pc lib/rdmastor-io.pc])
AC_OUTPUT
