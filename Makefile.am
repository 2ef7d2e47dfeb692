ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE $(DEBUG_CPPFLAGS) -I$(srcdir)/include \
	-I$(srcdir)/prov/rdmastor/src $(FABRIC_CFLAGS) $(VERBS_CFLAGS) $(RDMACM_CFLAGS)
# Operation tables fix the parameters of most entry points, used or not.
AM_CFLAGS = -std=gnu11 -pthread -fvisibility=hidden -Wall -Wextra \
	-Wno-unused-parameter $(WERROR_CFLAGS) $(SANITIZER_CFLAGS)
STRICT_CFLAGS = -Wconversion -Wshadow -Wstrict-prototypes \
	-Wmissing-prototypes -Wpointer-arith -Wformat=2 -Wundef -Wvla

bin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
noinst_LTLIBRARIES =
check_LTLIBRARIES =
TESTS =
EXTRA_DIST = CHANGELOG.md README.md docs fabtests/compare
dist_man_MANS = man/fi_ext_rdmastor.3 man/fi_rdmastor.7 man/rdmastor-path.1
if WITH_STORAGE_TOOLS
dist_man_MANS += man/rdmastor-nfs.1 man/rdmastor-nvme.1 man/rdmastor_io.3
endif

rdmaincludedir = $(includedir)/rdma
rdmainclude_HEADERS = include/rdma/fi_ext_rdmastor.h

include prov/rdmastor/Makefile.include
include prov/rxm-stand-in/Makefile.include
include util/info/Makefile.include
include util/Makefile.include
include util/stat/Makefile.include
include examples/Makefile.include
include fabtests/Makefile.include
include fabtests/card/Makefile.include
include fabtests/package/Makefile.include
include fabtests/hosts/Makefile.include
include lib/Makefile.include
include nbdkit/Makefile.include

# Test programs with the same flags and SHORTNAME share their objects. Automake
# takes these only outside a condition.
prov_rdmastor_test_api_tests_SHORTNAME = api
prov_rdmastor_test_api_tests_real_SHORTNAME = api
prov_rdmastor_test_connected_connected_tests_SHORTNAME = connected
prov_rdmastor_test_connected_connected_tests_real_SHORTNAME = connected
prov_rdmastor_test_progress_link_tests_spare_SHORTNAME = progress
prov_rdmastor_test_progress_progress_tests_SHORTNAME = progress
prov_rdmastor_test_progress_progress_tests_real_SHORTNAME = progress
prov_rdmastor_test_shm_shm_tests_real_SHORTNAME = progress
if WITH_TESTS
include prov/rdmastor/test/Makefile.include
endif
