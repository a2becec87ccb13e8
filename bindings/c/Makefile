# make install [PREFIX=/usr/local] [FEATURES=postgres,redis]
PREFIX ?= /usr/local
PROFILE ?= release
CARGO_TARGET_DIR ?= $(CURDIR)/../../target
export CARGO_TARGET_DIR

built = $(CARGO_TARGET_DIR)/$(subst dev,debug,$(PROFILE))
to = $(DESTDIR)$(PREFIX)
version = $(shell sed -n 's/^version = "\(.*\)"/\1/p' ../Cargo.toml)

build:
	cargo build --locked --profile $(PROFILE) --features '$(FEATURES)'

install: build
	install -d '$(to)/include' '$(to)/lib/pkgconfig'
	install -m 644 include/flakegen.h '$(to)/include'
	install -m 644 '$(built)/libflakegen.a' '$(to)/lib'
	install -m 644 '$(built)/libflakegen.so' '$(to)/lib/libflakegen.so.0'
	ln -sf libflakegen.so.0 '$(to)/lib/libflakegen.so'
	sed 's|@PREFIX@|$(abspath $(PREFIX))|; s|@VERSION@|$(version)|' flakegen.pc.in >'$(to)/lib/pkgconfig/flakegen.pc'

.PHONY: build install
