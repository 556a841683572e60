# Sourced, from the repository's root, by tests/run, tests/long, tests/bench/run and .ci/run.
# Everything is installed outside the checkout, so that a new clone reuses it.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/icepress
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$cache/target}
mkdir -p "$cache"

fail() {
    echo "error: $*" >&2
    exit 1
}

need() {
    command -v "$1" >/dev/null || fail "$1 is not on PATH. Install $2."
}

# Puts the test environment's python, pytest and linters first on PATH.
install_python_packages() {
    local venv=$cache/venv
    if ! "$venv/bin/python" -m pip --version >/dev/null 2>&1; then
        need python3 "Python 3.11 or newer"
        python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
            fail "$(python3 --version) is too old. Install Python 3.11 or newer."
        python3 -m venv --clear "$venv"
    fi
    if ! cmp -s tests/requirements.txt "$venv/requirements.txt"; then
        echo "Installing Python packages into $venv" >&2
        "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
            --requirement tests/requirements.txt
        cp tests/requirements.txt "$venv/requirements.txt"
    fi
    export PATH=$venv/bin:$PATH
}

# The security linter pins its own boto3, so it has an environment of its own.
# Exports the program as ICEPRESS_CHECKOV.
install_checkov() {
    local version=3.4.5
    local venv=$cache/checkov-$version
    export ICEPRESS_CHECKOV=$venv/bin/checkov
    [[ -f $venv/installed ]] && return
    echo "Installing checkov into $venv" >&2
    python3 -m venv --clear "$venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check "checkov==$version"
    touch "$venv/installed"
}

# Iceberg 1.4, Paimon and the REST server have lists and folders of their own,
# to keep them off Spark's class path.
install_jars() {
    need java "Java 17 or newer"
    local list group name version classifier
    for list in jars old-jars paimon-jars rest-jars; do
        while IFS=: read -r group name version classifier; do
            [[ -f $cache/$list/$name-$version${classifier:+-$classifier}.jar ]] && continue
            need mvn Maven
            echo "Fetching $name $version into $cache/$list" >&2
            mvn --batch-mode --quiet dependency:copy \
                -Dartifact="$group:$name:$version${classifier:+:jar:$classifier}" \
                -DoutputDirectory="$cache/$list" </dev/null
        done <"tests/support/$list.txt"
    done
}

# A second REST catalog, with an S3 of its own. tests/support/catalogs/seaweed.py names the folder.
install_seaweedfs() {
    local prefix=$cache/seaweedfs-4.18
    [[ -x $prefix/bin/weed ]] && return
    need micromamba "micromamba, which fetches SeaweedFS"
    echo "Fetching SeaweedFS into $prefix" >&2
    micromamba create --yes --quiet --prefix "$prefix" \
        --override-channels --channel conda-forge seaweedfs=4.18
}

# tests/support/catalogs/postgresql.py names the folder. The server refuses to run as root, and
# finds its files by their absolute paths. So root's copy goes where any user can read it.
install_postgresql() {
    local version=18.6 folder=$cache
    ((EUID == 0)) && folder=/var/cache/icepress
    local prefix=$folder/postgresql-$version
    [[ -x $prefix/bin/postgres ]] && return
    need micromamba "micromamba, which fetches PostgreSQL"
    echo "Fetching PostgreSQL into $prefix" >&2
    (umask 022 && micromamba create --yes --quiet --prefix "$prefix" \
        --override-channels --channel conda-forge "postgresql=$version")
}

# The emulator of Azure's blob storage. tests/support/stores/azure.py names the folder.
install_azurite() {
    local package=azurite@3.35.0
    local prefix=$cache/npm/$package
    need npm Node.js
    [[ -f $prefix/node_modules/.package-lock.json ]] && return
    echo "Installing Azurite into $prefix" >&2
    npm install --prefix "$prefix" --ignore-scripts --no-audit --no-fund --loglevel error "$package"
}

# An emulator of Google Cloud Storage. tests/support/stores/gcs.py names the folder.
install_fake_gcs_server() {
    local version=1.56.1
    local folder=$cache/fake-gcs-server-$version
    [[ -x $folder/fake-gcs-server ]] && return
    need go "Go, which builds fake-gcs-server"
    echo "Building fake-gcs-server into $folder" >&2
    GOBIN=$folder go install "github.com/fsouza/fake-gcs-server@v$version"
}

# Trino's server, with Iceberg as its only plugin. Exports the folder as ICEPRESS_TRINO_HOME.
install_trino() {
    local version=476
    export ICEPRESS_TRINO_HOME=$cache/trino-$version
    [[ -d $ICEPRESS_TRINO_HOME ]] && return
    install_jars
    need mvn Maven
    echo "Fetching Trino $version into $ICEPRESS_TRINO_HOME" >&2
    # The folder gets its name last, so that an interrupted installation is started again.
    local partial=$ICEPRESS_TRINO_HOME.partial artifact
    rm -rf "$partial"
    for artifact in "trino-server-core:$version:tar.gz" "trino-iceberg:$version:zip"; do
        mvn --batch-mode --quiet dependency:copy \
            -Dartifact="io.trino:$artifact" -DoutputDirectory="$partial" </dev/null
    done
    tar -xzf "$partial/trino-server-core-$version.tar.gz" -C "$partial"
    local server=$partial/trino-server-core-$version
    rm -r "$server/plugin"
    python3 -m zipfile --extract "$partial/trino-iceberg-$version.zip" "$server/plugin"
    cp "$cache"/jars/sqlite-jdbc-*.jar "$server/plugin/trino-iceberg-$version"
    mv "$server" "$ICEPRESS_TRINO_HOME"
    rm -r "$partial"
}

# OpenTofu and its AWS provider, which takes 1.3 GB. Exports the folder as ICEPRESS_OPENTOFU_HOME.
install_opentofu() {
    local version=1.11.5 provider_version=6.46.0
    export ICEPRESS_OPENTOFU_HOME=$cache/opentofu-$version-aws-$provider_version
    [[ -x $ICEPRESS_OPENTOFU_HOME/bin/tofu && -d $ICEPRESS_OPENTOFU_HOME/plugins ]] && return
    need micromamba "micromamba, which fetches OpenTofu"
    echo "Fetching OpenTofu and its AWS provider into $ICEPRESS_OPENTOFU_HOME" >&2
    micromamba create --yes --quiet --prefix "$ICEPRESS_OPENTOFU_HOME" \
        --override-channels --channel conda-forge \
        "opentofu=$version" "terraform-provider-aws=$provider_version"
}

# Exports the folder in which Node.js finds it as ICEPRESS_CDK_MODULES.
install_cdk() {
    local library=aws-cdk-lib@2.278.0
    export ICEPRESS_CDK_MODULES=$cache/npm/$library/node_modules
    [[ -f $ICEPRESS_CDK_MODULES/.package-lock.json ]] && return
    need npm Node.js
    npm install --prefix "$cache/npm/$library" --ignore-scripts --no-audit --no-fund \
        --loglevel error "$library" constructs@10.8.1
}

# Puts cargo-lambda first on PATH, with the Python in which it finds Zig.
install_cargo_lambda() {
    local version=1.9.2
    local venv=$cache/cargo-lambda-$version
    if [[ ! -f $venv/installed ]]; then
        echo "Installing cargo-lambda into $venv" >&2
        python3 -m venv --clear "$venv"
        "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
            "cargo-lambda==$version"
        touch "$venv/installed"
    fi
    export PATH=$venv/bin:$PATH
}

# An emulator of arm64, and a C library for it. Installed system-wide, and so only for root.
install_qemu() {
    local packages=(qemu-user libc6-arm64-cross binutils)
    local loader=/usr/aarch64-linux-gnu/lib/ld-linux-aarch64.so.1
    [[ -e $loader ]] && type qemu-aarch64 readelf >/dev/null 2>&1 && return
    ((EUID == 0)) && command -v apt-get >/dev/null || fail "Install Debian's ${packages[*]}."
    echo "Installing Debian's ${packages[*]}" >&2
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
        "${packages[@]}" </dev/null >/dev/null
}

# Installed system-wide, and so only for root, as in CI.
install_chromium() {
    local name
    for name in chromium-headless-shell chromium chromium-browser google-chrome; do
        command -v "$name" >/dev/null && return
    done
    ((EUID == 0)) && command -v apt-get >/dev/null || need chromium Chromium
    echo "Installing Debian's headless Chromium" >&2
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
        chromium-headless-shell </dev/null >/dev/null
}

# Cargo judges freshness by modification times, so it could take what another checkout built in
# the shared target folder for this one's.
claim_target_folder() {
    need cargo Rust
    local last=$CARGO_TARGET_DIR/last-checkout
    if [[ ! -f $last || $(<"$last") != "$PWD" ]]; then
        find bindings crates functions \( -name lib.rs -o -name main.rs \) -exec touch {} +
        mkdir -p "$CARGO_TARGET_DIR"
        echo "$PWD" >"$last"
    fi
}
