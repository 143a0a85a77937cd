package integration

import (
	"path/filepath"
	"strings"
	"testing"
)

const javaClient = `
import java.net.*;
import java.nio.file.*;
import java.security.KeyStore;
import javax.net.ssl.*;

public class Client {
    public static void main(String[] args) throws Exception {
        var factory = TrustManagerFactory.getInstance("PKIX");
        factory.init((KeyStore) null);
        var trusted = ((X509TrustManager) factory.getTrustManagers()[0]).getAcceptedIssuers();
        System.out.println(trusted.length > 10 ? "public roots kept" : "public roots lost");
        for (var method : new String[] {"GET", "DELETE"}) {
            var connection = (HttpURLConnection) URI.create(args[0]).toURL().openConnection();
            connection.setRequestMethod(method);
            System.out.println(connection.getResponseCode());
        }
        Files.write(Path.of("copied"), Files.readAllBytes(Path.of("cacerts")));
    }
}
`

func TestJavaTrustsTheRunsAuthority(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.write(b.work+"/Client.java", javaClient)
		b.must(b.command(b.need("javac"), "Client.java").Run())
		java, err := filepath.EvalSymlinks(b.need("java"))
		b.must(err)
		store := b.read(filepath.Dir(java) + "/../lib/security/cacerts")
		b.write(b.work+"/cacerts", store)
		s := b.newSite(nil)
		b.flags = append(b.flags, "--policy", "apt:mirror="+s.url) // any read-only source would do
		request := func() *result {
			r := b.run("--", java, "-Xshare:auto", "-XX:TieredStopAtLevel=1", "-Djavax.net.ssl.trustStorePassword=changeit", "Client", s.url+"/a")
			r.prints("public roots kept\n200\n403\n").blocked("http", "DELETE", s.at("a.test")+"/a")
			return r
		}
		if r := request(); strings.Contains(r.Stderr, "Picked up") {
			b.Errorf("Java's output is not as it is outside: %s", r)
		}
		if b.read(b.work+"/copied") != store {
			b.Error("the project's own cacerts was changed as Java read it")
		}
		s.got("GET /a")

		b.use("watch: writes\nfilesystem_policy: {read_only: [/proc, /etc]}")
		request()
	})
}

func TestAptTrustsTheRunsAuthority(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.need("apt-get")
		s := b.newSite(nil)
		// The user's own file is still read. It stands in for /etc/apt, which could name a proxy.
		parts := filepath.Dir(b.write(b.work+"/parts/ca.conf", `Acquire::https::CaInfo "/etc/ssl/certs/ca-certificates.crt";`))
		own := b.write(b.work+"/apt.conf", `Dir::Etc::parts "`+parts+`"; Dir::Etc::main "/dev/null"; Acquire::EnableSrvRecords "false";`+"\n")
		b.flags = append(b.flags, "--policy", "apt:mirror="+s.url, "--env", "APT_CONFIG="+own)
		b.sh("/usr/lib/apt/apt-helper download-file %s/a a >&2; cat a", s.url).prints(mockGreeting)
		b.sh("%s -s -X PUT %s/a", b.need("curl"), s.url).blocked("http", "PUT", s.at("a.test")+"/a")
		s.got("GET /a")
	})
}
