# The only entry point. The work is done by the Python package in harness/.

# Debian's own interpreter, which sees the modules that harness/deps.sh installs.
PYTHON ?= /usr/bin/python3

# These reach the harness as text, through the environment.
override KERNEL := $(value KERNEL)
override ONLY := $(value ONLY)
override CONFIG := $(value CONFIG)
override SERIES := $(value SERIES)
override WITHOUT := $(value WITHOUT)
override STRICT := $(value STRICT)
override ACCEPT := $(value ACCEPT)
override BASE := $(value BASE)
export BASE KERNEL ONLY CONFIG SERIES WITHOUT STRICT ACCEPT ARCH ACCEL RUNS SEED DURATION

.DEFAULT_GOAL := help
.NOTPARALLEL:
TARGETS := demo check test bench workloads teardown deb rpm stress upstream-tests lint \
	portability patches apply unapply follow tree save discard
.PHONY: help clean $(TARGETS)

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 16
	@echo
	@echo 'BASE=6.12    work on this kernel line: 7.3, which is the default, 7.0, 6.18 or 6.12'
	@echo 'KERNEL=path  a kernel tree or tarball to use instead of downloading one'
	@echo 'SERIES=name  apply only these series, and those that they need'
	@echo 'WITHOUT=opt  leave a fast path off'
	@echo 'STRICT=1     fail if part of the series does not fit the kernel, and do not leave it out'
	@echo 'ACCEPT=func  for make follow: the changed originals that you have read'
	@echo 'CONFIG=path  the kernel config for make deb or make rpm, such as one in /boot'
	@echo 'ARCH=arm64   cross-build for make test, stress, teardown, deb or rpm; arm64-64k has 64 KiB pages'
	@echo 'ACCEL=kvm    run guests with KVM instead of emulation'
	@echo 'ONLY=name    run only the tests, checks, benchmarks, workloads or guests with this name'
	@echo 'RUNS=n       timed runs of each benchmark'
	@echo 'DURATION=s   seconds of stress'
	@echo 'SEED=n       repeat or resume a stress run, or vary the differential test'

demo: ## Build a patched kernel, boot it, and count its work beside stock's
check: ## Run KUnit and a few cases of the selftests, for the edit loop
test: ## Run KUnit, the selftests and the boot tests in QEMU
bench: ## Measure it beside the stock kernel, and write docs/benchmarks.md
workloads: ## Run Redis, PostgreSQL, a JVM, QEMU, CRIU, Python and g++, stock and patched
teardown: ## Build the static teardown benchmark, to run on any kernel
deb: ## Build Debian packages of the kernel and its tests in build/deb/
rpm: ## Build the same as RPM packages in build/rpm/
stress: ## Race batches and jobs against reclaim, KSM, hotplug and more
upstream-tests: ## Run the kernel's own mm, cgroup and pcrypt tests, stress-ng and trinity
lint: ## Run the static checks
portability: ## Check other configs and compilers, every commit, and installing
patches: ## Write the series to build/patches/
apply: ## Apply the series to the tree in KERNEL=, or upgrade it there
unapply: ## Take it off that tree
follow: ## Move a base to the later release in KERNEL=
tree: ## Assemble the patched tree in build/patched/linux/
save: ## Save commits made in that tree back to this repository
discard: ## Throw away unsaved work in that tree

$(TARGETS):
	@harness/deps.sh $@
	@$(PYTHON) -m harness $@

BUILT := debug* deb deb-* bench races rt lint port-* um
clean: ## Remove what was built for any base, but keep the downloads and the trees
	for top in build build/[0-9]*; do [ ! -d $$top ] || (cd $$top && \
		rm -rf $(foreach tree,patched stock on-debian uml-*,$(addprefix $(tree)/,$(BUILT))) \
			checked commits debian guest* logs patches deb rpm tables workloads stress); done
