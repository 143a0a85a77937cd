package policies

import "testing"

func TestRegionComesFromTheHost(t *testing.T) {
	for host, want := range map[string]string{
		"bedrock-runtime.us-east-1.amazonaws.com":        "us-east-1",
		"my-data-1.s3.dualstack.eu-west-2.amazonaws.com": "eu-west-2",
		"s3-fips.us-gov-west-1.amazonaws.com":            "us-gov-west-1",
		"b.s3-us-west-2.amazonaws.com":                   "us-west-2",
		"s3.cn-north-1.amazonaws.com.cn":                 "cn-north-1",
		"vpce-1a.sts.ap-south-1.vpce.amazonaws.com":      "ap-south-1",
		"lambda.us-east-2.api.aws":                       "us-east-2",
		"my-data-1.s3.amazonaws.com":                     "",
		"sts.amazonaws.com":                              "",
		"s3.us-east-1.amazonaws.com.example.test":        "",
	} {
		if got := new(Endpoint).RegionOf(host); got != want {
			t.Errorf("%s: got %q, want %q", host, got, want)
		}
	}
}
