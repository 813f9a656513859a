// Calls a skill through a Reach hub, with generated gRPC stubs and no SDK.
package main

//go:generate sh -c "protoc -I ../../proto --go_out=module=reach:. --go-grpc_out=module=reach:. ../../proto/reach/v1/*.proto"

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"os"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	reachv1 "reach/v1"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Print("usage: go run . INTENT PAYLOAD")
		os.Exit(2)
	}
	address := strings.TrimPrefix(cmp.Or(os.Getenv("REACH_URL"), "http://127.0.0.1:8080"), "http://")
	// Dial, and not NewClient, so that this also builds with the gRPC that Debian 12 packages.
	hub, err := grpc.Dial(address, grpc.WithInsecure(),
		// A result may be larger than gRPC's default of 4 MiB.
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(32<<20)))
	if err != nil {
		log.Fatal(err)
	}
	defer hub.Close()

	ctx := metadata.AppendToOutgoingContext(context.Background(), "reach-as", "go-client")
	response, err := reachv1.NewRouterServiceClient(hub).Call(ctx, &reachv1.CallRequest{
		Intent:  os.Args[1],
		Payload: &reachv1.Json{Text: os.Args[2]},
		// A resend under the same key would join this call, and not repeat it.
		IdempotencyKey: rand.Text(),
	})
	if err != nil {
		log.Fatal(describe(err))
	}
	fmt.Println(response.GetResult().GetText())
}

// describe gives an error with Reach's own code, which is in its ErrorInfo.
func describe(err error) string {
	failure := status.Convert(err)
	for _, detail := range failure.Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok {
			return info.Reason + ": " + failure.Message()
		}
	}
	return err.Error()
}
