package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
)

// send makes one request with each method, bearing $TOKEN, and prints the statuses.
func send(ctx context.Context, url string, methods []string) error {
	for _, method := range methods {
		request, err := http.NewRequestWithContext(ctx, method, url, nil)
		if err != nil {
			return err
		}
		request.Header.Set("Authorization", "Bearer "+os.Getenv("TOKEN"))
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		response.Body.Close()
		fmt.Println(response.StatusCode)
	}
	return nil
}
