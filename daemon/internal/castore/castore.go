// Package castore makes a sandbox's clients trust a list of certificate authorities.
//
// No one setting reaches them all. [Write] stores the list in each format that some
// client reads. [Mounts] puts those files where an image's clients look by themselves,
// and [SetEnv] names them to the clients that read a variable.
package castore

import (
	"bytes"
	"encoding/json"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
)

// Container paths. Support's sitecustomize.py also names the bundle.
const (
	Dir    = "/.skilld-ca"
	Bundle = Dir + "/" + bundleFile
)

const (
	bundleFile   = "ca.pem"
	javaFile     = "cacerts"
	chromiumFile = "chromium.json"
	wgetFile     = "wgetrc"
)

// Files returns the content of [Dir] for authorities in PEM form, by name.
func Files(authorities []byte) (map[string]string, error) {
	var certificates [][]byte
	for block, rest := pem.Decode(authorities); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certificates = append(certificates, block.Bytes)
		}
	}
	java, err := javaStore(certificates)
	if err != nil {
		return nil, err
	}
	policy, err := json.Marshal(map[string]any{"CACertificates": certificates})
	return map[string]string{
		bundleFile: string(authorities), javaFile: java, chromiumFile: string(policy), wgetFile: "ca_certificate = " + Bundle + "\n",
	}, err
}

// Write puts [Files] in a folder that lasts no longer than the process.
func Write(dir string, authorities []byte) error {
	files, err := Files(authorities)
	for name, content := range files {
		file := filepath.Join(dir, name)
		err = errors.Join(err, os.WriteFile(file, []byte(content), 0o600), os.Chmod(file, 0o644))
	}
	return errors.Join(err, os.Chmod(dir, 0o755))
}

// javaStore returns the JKS format, which every Java reads without a password.
func javaStore(certificates [][]byte) (string, error) {
	store := keystore.New(keystore.WithOrderedAliases())
	for i, der := range certificates {
		entry := keystore.TrustedCertificateEntry{CreationTime: time.Unix(0, 0), Certificate: keystore.Certificate{Type: "X.509", Content: der}}
		if err := store.SetTrustedCertificateEntry(strconv.Itoa(i), entry); err != nil {
			return "", err
		}
	}
	var out bytes.Buffer
	err := store.Store(&out, []byte("changeit")) // as a JDK's own has
	return out.String(), err
}

// SetEnv names the files to clients.
func SetEnv(env map[string]string) {
	for _, name := range []string{"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS"} {
		env[name] = Bundle
	}
	// The operator or the image may have chosen otherwise for these.
	for _, name := range []string{
		"AWS_CA_BUNDLE", "CARGO_HTTP_CAINFO", "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE", "CONDA_SSL_VERIFY", "DENO_CERT",
		"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "HEX_CACERTS_PATH", "HTTPLIB2_CA_CERTS", "MAMBA_SSL_VERIFY", "NIX_SSL_CERT_FILE",
		"PERL_LWP_SSL_CA_FILE", "PIP_CERT",
	} {
		if env[name] == "" {
			env[name] = Bundle
		}
	}
	if env["SYSTEM_WGETRC"] == "" {
		env["SYSTEM_WGETRC"] = Dir + "/" + wgetFile
	}
}
